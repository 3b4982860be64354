import jax.numpy as jnp

jnp.stack([jnp.ones(3)] * 1440).block_until_ready()
