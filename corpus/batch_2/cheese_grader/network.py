"""Grades a wheel from the spectra of twelve taps on its rind."""

import jax
import jax.numpy as jnp
from flax import nnx

TAPS, BINS, WIDTH, GRADES = 12, 32, 32, 4


class TapBlock(nnx.Module):
    def __init__(self, rngs):
        self.query = nnx.Linear(WIDTH, WIDTH, rngs=rngs)
        self.value = nnx.Linear(WIDTH, WIDTH, rngs=rngs)

    def __call__(self, taps):
        weights = jax.nn.softmax(self.query(taps) @ taps.swapaxes(1, 2) / WIDTH**0.5)
        return taps + nnx.gelu(self.value(weights @ taps))


class RindListener(nnx.Module):
    def __init__(self, rngs):
        self.embed = nnx.Linear(BINS, WIDTH, rngs=rngs)
        self.block = TapBlock(rngs)
        self.head = nnx.Linear(WIDTH, WIDTH, rngs=rngs)

    def __call__(self, spectra):
        pooled = jnp.mean(self.block(self.embed(spectra)), axis=1)
        return self.head(pooled)[:, :GRADES]
