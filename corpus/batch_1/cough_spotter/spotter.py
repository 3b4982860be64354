"""The network that runs on the barn microphones."""

import flax.linen as nn


class SeparableBlock(nn.Module):
    taps: int

    @nn.compact
    def __call__(self, x):
        width = x.shape[-1]
        y = nn.Conv(width, (self.taps,), feature_group_count=width, use_bias=False, name="along_time")(x)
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
