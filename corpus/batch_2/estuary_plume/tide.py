"""Transport of cooling water in the Sallowmouth estuary."""

import jax.numpy as jnp
import numpy as np

ALONG, ACROSS = 64, 28
MIXING, COOLING, PERIOD = 0.6, 0.04, 12.42


def outfall():
    x, y = np.meshgrid(np.arange(ALONG), np.arange(ACROSS), indexing="ij")
    return (2.0 * np.exp(-((x - 24) ** 2 + (y - 6) ** 2) / 8)).astype(np.float32)


def warming(hour, excess, source):
    edge = jnp.pad(excess, 1, mode="edge")
    spread = edge[2:, 1:-1] + edge[:-2, 1:-1] + edge[1:-1, 2:] + edge[1:-1, :-2] - 4 * excess
    current = 0.2 + jnp.sin(2 * jnp.pi * hour / PERIOD)
    carried = current * (edge[2:, 1:-1] - edge[:-2, 1:-1]) / 2
    return MIXING * spread - carried - COOLING * excess + source
