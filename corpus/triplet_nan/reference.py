import jax
import jax.numpy as jnp

print(jax.grad(jnp.linalg.norm)(jnp.zeros(2)))
