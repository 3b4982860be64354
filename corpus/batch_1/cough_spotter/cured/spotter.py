"""The network that runs on the barn microphones."""

import flax.linen as nn
import jax.numpy as jnp


class SeparableBlock(nn.Module):
    taps: int

    @nn.compact
    def __call__(self, x):
        width = x.shape[-1]
        kernel = self.param("along_time", nn.initializers.lecun_normal(), (self.taps, 1, width))
        padded = jnp.pad(x, ((0, 0), (self.taps // 2, self.taps // 2), (0, 0)))
        y = sum(padded[:, tap : tap + x.shape[1]] * kernel[tap] for tap in range(self.taps))
        y = nn.relu(nn.Dense(2 * width)(y))
        return x + nn.Dense(width)(y)


class SowthistleSpotter(nn.Module):
    width: int = 96
    taps: int = 5
    classes: int = 3

    @nn.compact
    def __call__(self, mels):
        x = SeparableBlock(self.taps)(nn.Dense(self.width)(mels))
        return nn.Dense(self.classes)(nn.relu(x).mean(1))
