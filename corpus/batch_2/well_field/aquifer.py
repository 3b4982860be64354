"""Drawdown in the confined sandstone under Marrowby Fen, in metres and days."""

import jax
import jax.numpy as jnp
from jax.scipy import special

TRANSMISSIVITY, STORAGE = 420.0, 3e-3


def theis(metres, days):
    u = metres**2 * STORAGE / (4 * TRANSMISSIVITY * days)
    return special.exp1(u) / (4 * jnp.pi * TRANSMISSIVITY)


@jax.jit
def drawdown(plots, bores, pumping, days):
    metres = jnp.linalg.norm(plots[:, None] - bores, axis=-1)
    return theis(metres, days) @ pumping
