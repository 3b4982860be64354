import jax.numpy as jnp
from jax.scipy.special import exp1

exp1(jnp.geomspace(1e-3, 2.0, 14_000)).block_until_ready()  # small values also run the continued fraction for large ones
