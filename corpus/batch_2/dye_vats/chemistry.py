"""Indigo reduction in the vats of Hollin & Thrupp's dye house."""

import jax.numpy as jnp
import numpy as np

VATS = 110


def house_settings(rng):
    warmth = rng.uniform(0.8, 1.25, VATS)
    return {
        "reduce": 0.35 * warmth,
        "dissolve": 900.0 * warmth,
        "airing": rng.uniform(0.05, 0.2, VATS),
        "dose": rng.uniform(0.2, 0.5, VATS),
    }


def first_charge(rng):
    charge = np.zeros((VATS, 4))
    charge[:, 0] = rng.uniform(0.8, 1.2, VATS)
    charge[:, 3] = 1.5
    return charge


def woadline_rates(hour, liquor, settings):
    pigment, radical, leuco, agent = (liquor[..., part] for part in range(4))
    first = settings["reduce"] * pigment * agent
    second = settings["dissolve"] * radical * agent
    spoiled = settings["airing"] * leuco * (1 + 0.8 * jnp.sin(2 * hour))
    feed = settings["dose"] * (1.5 - agent)
    return jnp.stack([spoiled - first, first - second, second - spoiled, feed - 0.5 * (first + second)], axis=-1)
