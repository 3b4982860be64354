"""Drawdown in the confined sandstone under Marrowby Fen, in metres and days."""

import jax
import jax.numpy as jnp
from jax.scipy import special

TRANSMISSIVITY, STORAGE = 420.0, 3e-3


def well_function(u):
    small, term = jnp.minimum(u, 1.0), -1.0
    series = -jnp.euler_gamma - jnp.log(small)
    for k in range(1, 12):
        term = -term * small / k
        series = series + term / k
    return jnp.where(u < 1, series, special.exp1(jnp.maximum(u, 1.0)))


def theis(metres, days):
    u = metres**2 * STORAGE / (4 * TRANSMISSIVITY * days)
    return well_function(u) / (4 * jnp.pi * TRANSMISSIVITY)


@jax.jit
def drawdown(plots, bores, pumping, days):
    metres = jnp.linalg.norm(plots[:, None] - bores, axis=-1)
    return theis(metres, days) @ pumping
