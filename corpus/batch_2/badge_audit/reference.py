import jax.numpy as jnp

jnp.isin(jnp.arange(160_000), jnp.arange(7_000)).block_until_ready()  # compares every pair
