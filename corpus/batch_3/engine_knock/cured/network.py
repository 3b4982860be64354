"""An embedding of one combustion cycle, from the block's accelerometer."""

import functools

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

WINDOW, TAPERS, BANDS = 1536, 4, 24


@functools.cache
def slepian_bank(window, tapers, bands):
    """The most concentrated tapers, shifted to each resonance band."""
    lag = np.arange(window)
    width = 4.0 / window
    _, vectors = np.linalg.eigh(2 * width * np.sinc(2 * width * (lag[:, None] - lag)))
    carriers = np.cos(2 * np.pi * np.linspace(0.04, 0.16, bands) * lag[:, None])
    return (vectors[:, -tapers:, None] * carriers[:, None]).reshape(window, -1).astype(np.float32)


def filter_init(key, shape):
    return jnp.asarray(slepian_bank(shape[0], TAPERS, shape[1] // TAPERS))


class FrontEnd(nn.Module):
    @nn.compact
    def __call__(self, cycles):
        filters = self.param("filters", filter_init, (WINDOW, TAPERS * BANDS))
        power = (cycles @ filters).reshape(-1, TAPERS, BANDS) ** 2
        return jnp.log1p(power.mean(1))


class CycleEncoder(nn.Module):
    @nn.compact
    def __call__(self, cycles):
        hidden = nn.gelu(nn.Dense(48)(FrontEnd()(cycles)))
        code = nn.Dense(12)(hidden)
        return code / jnp.sqrt(jnp.sum(code**2, -1, keepdims=True) + 1e-6)
