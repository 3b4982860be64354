"""Reflectance of a fired glaze: a sloping base with a few absorption bands."""

import jax.numpy as jnp
import numpy as np

BANDS = 4
CINDERWREN_RECIPE = np.array([0.8, -0.1, 0.30, 0.22, 0.35, 0.18, 0.18, 0.40, 0.63, 0.85, 0.04, 0.06, 0.03, 0.05], np.float32)


def unpack(theta):
    depth, centre, width = theta[2:].reshape(3, BANDS)
    return theta[0], theta[1], depth, centre, width


def reflectance(theta, wavelength):
    level, slope, depth, centre, width = unpack(theta)
    offset = (wavelength[:, None] - centre) / width
    absorbed = jnp.sum(depth / (1 + offset**2), axis=1)
    return (level + slope * wavelength) * jnp.exp(-absorbed)


def residuals(theta, wavelength, measured, noise):
    return (reflectance(theta, wavelength) - measured) / noise
