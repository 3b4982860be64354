"""Low-frequency response of the Tessaline Hall, seat by seat."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

HERTZ = np.geomspace(25, 400, 192, dtype=np.float32)
RESONANCES = 48


def weights(values):
    return jnp.asarray(np.asarray(values, np.float32))


class Resonance(eqx.Module):
    tuning: jax.Array
    shape: jax.Array

    def __init__(self, hertz, rng):
        self.tuning = weights([np.log(hertz), 2.0, rng.normal(0, 0.3)])
        self.shape = weights(rng.normal(0, 1.5, 3))

    def __call__(self, seats):
        pitch, sharpness, gain = self.tuning
        detuned = jnp.exp(sharpness) * (np.log(HERTZ) - pitch)
        return jnp.cos(seats @ self.shape)[:, None] * gain / (1 + detuned**2)


class Reverberation(eqx.Module):
    inner: jax.Array
    outer: jax.Array

    def __init__(self, rng):
        self.inner = weights(rng.normal(0, 0.5, (3, 24)))
        self.outer = weights(rng.normal(0, 0.02, (24, len(HERTZ))))

    def __call__(self, seats):
        return jnp.tanh(seats @ self.inner) @ self.outer


class TessalineHall(eqx.Module):
    resonances: Resonance
    tail: Reverberation

    def __init__(self, rng):
        each = [Resonance(hertz, rng) for hertz in np.geomspace(30, 350, RESONANCES)]
        self.resonances = jax.tree.map(lambda *leaves: weights(leaves), *each)
        self.tail = Reverberation(rng)

    def __call__(self, seats):
        return self.tail(seats) + jax.vmap(lambda resonance: resonance(seats))(self.resonances).sum(0)
