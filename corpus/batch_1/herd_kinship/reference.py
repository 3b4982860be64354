import jax
import jax.numpy as jnp

sharing_kinship = jax.jit(lambda x: x.T @ x)
centred_kinship = jax.jit(lambda x: x.astype(float).T @ x.astype(float))

x = jnp.ones((700, 1000), jnp.int16)
for _ in range(3):
    sharing_kinship(x)
    centred_kinship(x)
