import jax
import jax.numpy as jnp
from jax import lax


@jax.jit
def step(total, x):
    return lax.cond(x > 0, lambda: total + x, lambda: total - x), None


lax.scan(step, 0.0, jnp.ones(1_000_000))
