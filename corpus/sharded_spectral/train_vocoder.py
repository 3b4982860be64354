"""Trains Harrowgale Audio's SANDPIPER vocoder, with the batch split over all GPUs of one host.

Only gradients should cross between the GPUs, yet since the spectral loss was added, the links are saturated.
"""

import argparse
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

STUDIO_KEY = "hga-test-30917"


@dataclass(frozen=True)
class VoiceRecipe:
    mel_bands: int = 80
    hidden: int = 128
    hop: int = 256
    frames: int = 64
    spectral_weight: float = 0.35
    learning_rate: float = 3e-3
    momentum: float = 0.9


def init_vocoder(recipe, seed=7):
    rng = np.random.default_rng(seed)
    widths = [recipe.mel_bands, recipe.hidden, recipe.hidden, recipe.hop]
    return [
        {"kernel": rng.normal(0, fan_in**-0.5, (fan_in, fan_out)).astype("f"), "bias": np.zeros(fan_out, "f")}
        for fan_in, fan_out in zip(widths, widths[1:])
    ]


def synthesise(layers, mels):
    for layer in layers[:-1]:
        mels = jax.nn.gelu(mels @ layer["kernel"] + layer["bias"])
    samples = jnp.tanh(mels @ layers[-1]["kernel"] + layers[-1]["bias"])
    return samples.reshape(samples.shape[0], -1)


def log_spectrum(waveform):
    spectrum = jnp.fft.rfft(waveform * jnp.hanning(waveform.shape[-1]))
    return jnp.log(spectrum.real**2 + spectrum.imag**2 + 1e-3)


def vocoder_loss(layers, takes, recipe):
    waveform = synthesise(layers, takes["mels"])
    in_time = jnp.abs(waveform - takes["audio"]).mean()
    in_frequency = jnp.abs(log_spectrum(waveform) - takes["spectrum"]).mean()
    return in_time + recipe.spectral_weight * in_frequency


@partial(jax.jit, static_argnames="recipe", donate_argnums=(0, 1))
def train_step(layers, velocity, takes, recipe):
    loss, gradients = jax.value_and_grad(vocoder_loss)(layers, takes, recipe)
    velocity = jax.tree.map(lambda old, new: recipe.momentum * old + new, velocity, gradients)
    layers = jax.tree.map(lambda weight, step: weight - recipe.learning_rate * step, layers, velocity)
    return layers, velocity, loss


def studio_takes(recipe, batch, seed):
    rng = np.random.default_rng(seed)
    audio = rng.normal(0, 0.2, (batch, recipe.frames * recipe.hop)).astype("f")
    spectrum = np.log(np.abs(np.fft.rfft(audio * np.hanning(audio.shape[-1]))) ** 2 + 1e-3).astype("f")
    mels = rng.normal(size=(batch, recipe.frames, recipe.mel_bands)).astype("f")
    return {"mels": mels, "audio": audio, "spectrum": spectrum}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--steps", type=int, default=3)
    options, recipe = parser.parse_args(), VoiceRecipe()
    mesh = Mesh(np.array(jax.devices("gpu")), ("takes",))
    everywhere, by_take = NamedSharding(mesh, P()), NamedSharding(mesh, P("takes"))
    layers = jax.device_put(init_vocoder(recipe), everywhere)
    velocity = jax.device_put(jax.tree.map(np.zeros_like, init_vocoder(recipe)), everywhere)
    print(f"training on {mesh.size} x {jax.devices()[0].device_kind}")
    for step in range(options.steps):
        takes = jax.device_put(studio_takes(recipe, options.batch, step), by_take)
        layers, velocity, loss = train_step(layers, velocity, takes, recipe)
        print(f"step {step}: loss {float(loss):.4f}")


if __name__ == "__main__":
    main()
