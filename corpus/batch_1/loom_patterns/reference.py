import jax
import jax.numpy as jnp

jax.jit(lambda x: jnp.unique(x, axis=0, size=8))(jnp.zeros((384, 176), int))
