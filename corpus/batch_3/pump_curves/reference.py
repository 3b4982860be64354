import jax
import jax.numpy as jnp


def f(i, x):
    jax.debug.callback(lambda i, x: None, i, x)
    return x


jax.jit(jax.vmap(f)).lower(jnp.arange(400), jnp.ones(400)).compile()
