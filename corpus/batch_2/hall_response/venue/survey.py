"""Stand-in for the sweep recordings: mirror-image sources of a shoebox room."""

import jax
import jax.numpy as jnp

from venue.model import HERTZ

ROOM = (11.0, 17.0, 8.0)
STAGE = (0.45, 0.1, 0.2)


@jax.jit
def sweep(seats):
    order = jnp.stack(jnp.meshgrid(*[jnp.arange(-2, 3)] * 3), -1).reshape(-1, 3)
    images = order + jnp.where(order % 2 == 0, jnp.array(STAGE), 1 - jnp.array(STAGE))
    metres = jnp.linalg.norm((seats[:, None] - images) * jnp.array(ROOM), axis=-1)
    strength = 0.7 ** jnp.abs(order).sum(-1) / metres
    pressure = jnp.sum(strength[..., None] * jnp.exp(-2j * jnp.pi * metres[..., None] * HERTZ / 343), axis=1)
    level = jnp.log(jnp.abs(pressure) + 1e-2)
    return level - level.mean()
