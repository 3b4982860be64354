"""Yearly shocks to the regions of the book."""

import jax
import jax.numpy as jnp
import numpy as np

TAIL_DOF = 4


def regional_factor(rng, regions):
    """Cholesky factor of a correlation that falls off with distance."""
    places = rng.uniform(0, 300, (regions, 2))
    distance = np.linalg.norm(places[:, None] - places, axis=-1)
    return np.linalg.cholesky(0.9 * np.exp(-distance / 80) + 0.1 * np.eye(regions)).astype(np.float32)


def rainfall_shocks(key, years, factor):
    draws = jax.random.normal(key, (TAIL_DOF + 1, years, factor.shape[0]))
    local = draws[0] / jnp.sqrt(jnp.mean(draws[1:] ** 2, axis=0))
    return local @ factor.T / jnp.sqrt(TAIL_DOF / (TAIL_DOF - 2))
