"""Two-flux colour model of a fired glaze on Orrowmere's porcelain body."""

import jax
import jax.numpy as jnp
import numpy as np

BANDS = np.linspace(400, 700, 61, dtype=np.float32)
STAINS, COATS = 14, 4
BODY_REFLECTANCE = 0.82


def stain_book(rng):
    centre = rng.uniform(400, 700, (STAINS, 1))
    width = rng.uniform(25, 70, (STAINS, 1))
    absorb = 0.03 + 2.5 * np.exp(-(((BANDS - centre) / width) ** 2))
    scatter = rng.uniform(0.4, 1.5, (STAINS, 1)) * (550 / BANDS) ** rng.uniform(0, 2, (STAINS, 1))
    return absorb.astype(np.float32), scatter.astype(np.float32)


def coat(below, absorb, scatter, depth):
    a = 1 + absorb / scatter
    b = jnp.sqrt(a * a - 1)
    coth = 1 / jnp.tanh(b * scatter * depth)
    return (1 - below * (a - b * coth)) / (a - below + b * coth)


def reflectance(recipe, book):
    shares = jax.nn.softmax(recipe["stains"], axis=-1)
    layers = (shares @ book[0], shares @ book[1], 0.05 + jax.nn.softplus(recipe["depth"]))
    body = jnp.full(BANDS.shape, BODY_REFLECTANCE)
    inner, _ = jax.lax.scan(lambda below, layer: (coat(below, *layer), None), body, layers)
    return 0.04 + 0.96 * 0.4 * inner / (1 - 0.6 * inner)


def cielab(spectrum):
    cones = np.exp(-(((BANDS - np.array([[595], [555], [450]], np.float32)) / 45) ** 2))
    x, y, z = jnp.cbrt(cones @ spectrum / cones.sum(1))
    return jnp.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@jax.jit
def weighing_tolerance(recipe, book, slips):
    """Colour drift over a production run in which every weighing is a little off."""

    def batch(slip):
        stains, depth = recipe["stains"] + 0.02 * slip[:, 1:], recipe["depth"] + 0.05 * slip[:, 0]
        return cielab(reflectance({"stains": stains, "depth": depth}, book))

    colours = jax.vmap(batch)(slips)
    drift = jnp.linalg.norm(colours - cielab(reflectance(recipe, book)), axis=1)
    return jnp.percentile(drift, 95)
