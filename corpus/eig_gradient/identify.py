"""Koopman model of the Tarnhollow turbine rig.

An encoder lifts the rig's sensor frames into a space in which the dynamics are linear. Forecasts are made in
the eigenbasis of that linear map, so that a long horizon costs one power instead of many products.
"""

import argparse
import dataclasses
import logging

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training import train_state

log = logging.getLogger("tarnhollow.koopman")

CHANNELS = ("shaft_rpm", "bearing_temp", "blade_strain", "nacelle_tilt", "oil_pressure", "torque")
RIG_SERIAL = "TH-88231-B"


@dataclasses.dataclass(frozen=True)
class Settings:
    latent: int = 12
    hidden: int = 48
    horizon: int = 16
    batch: int = 32
    epochs: int = 3
    learning_rate: float = 2e-3
    stability_weight: float = 0.05


def simulate_rig(runs, length, seed=0):
    """Stands in for the logger's files: damped, coupled oscillations."""
    rng = np.random.default_rng(seed)
    time = np.arange(length)[None, :, None]
    frequency = rng.uniform(0.05, 0.4, (runs, 1, len(CHANNELS)))
    phase = rng.uniform(0, 2 * np.pi, (runs, 1, len(CHANNELS)))
    signal = np.exp(-0.004 * time) * np.sin(frequency * time + phase)
    mixing = np.eye(len(CHANNELS)) + 0.2 * rng.standard_normal((len(CHANNELS), len(CHANNELS)))
    return (signal @ mixing + 0.01 * rng.standard_normal(signal.shape)).astype(np.float32)


class Windows:
    def __init__(self, recordings, horizon, seed=1):
        self.mean = recordings.mean(axis=(0, 1))
        self.spread = recordings.std(axis=(0, 1))
        self.recordings = (recordings - self.mean) / self.spread
        self.horizon = horizon
        self.rng = np.random.default_rng(seed)

    def __len__(self):
        return self.recordings.shape[0] * (self.recordings.shape[1] - self.horizon)

    def batch(self, size):
        runs = self.rng.integers(self.recordings.shape[0], size=size)
        starts = self.rng.integers(self.recordings.shape[1] - self.horizon, size=size)
        return np.stack([self.recordings[r, s : s + self.horizon] for r, s in zip(runs, starts)])


class Tower(nn.Module):
    widths: tuple

    @nn.compact
    def __call__(self, x):
        for width in self.widths[:-1]:
            x = nn.gelu(nn.LayerNorm()(nn.Dense(width)(x)))
        return nn.Dense(self.widths[-1])(x)


def near_identity(key, shape):
    return 0.95 * jnp.eye(shape[0]) + 0.05 * jax.random.normal(key, shape)


class ModalPropagator(nn.Module):
    latent: int

    def setup(self):
        self.transition = self.param("transition", near_identity, (self.latent, self.latent))

    def __call__(self, start, steps):
        rates, modes = jnp.linalg.eig(self.transition)
        amplitudes = jnp.linalg.solve(modes, start.T.astype(modes.dtype)).T
        powers = rates[None, :] ** jnp.arange(steps)[:, None]
        trajectory = jnp.einsum("bk,tk,jk->btj", amplitudes, powers, modes)
        return trajectory.real, jnp.abs(rates)


class RigKoopman(nn.Module):
    settings: Settings

    def setup(self):
        hidden, latent = self.settings.hidden, self.settings.latent
        self.encoder = Tower((hidden, hidden, latent))
        self.decoder = Tower((hidden, hidden, len(CHANNELS)))
        self.propagator = ModalPropagator(latent)

    def __call__(self, window):
        encoded = self.encoder(window)
        predicted, radii = self.propagator(encoded[:, 0], window.shape[1])
        return {
            "encoded": encoded,
            "predicted": predicted,
            "rebuilt": self.decoder(encoded),
            "forecast": self.decoder(predicted),
            "radii": radii,
        }


def losses(outputs, window, settings):
    terms = {
        "rebuild": jnp.mean((outputs["rebuilt"] - window) ** 2),
        "forecast": optax.huber_loss(outputs["forecast"], window).mean(),
        "linearity": jnp.mean((outputs["predicted"] - outputs["encoded"]) ** 2),
        "stability": settings.stability_weight * jnp.sum(nn.relu(outputs["radii"] - 1.0)),
    }
    return sum(terms.values()), terms


def make_step(settings):
    @jax.jit
    def step(state, window):
        def objective(params):
            return losses(state.apply_fn({"params": params}, window), window, settings)

        (total, terms), grads = jax.value_and_grad(objective, has_aux=True)(state.params)
        return state.apply_gradients(grads=grads), {"total": total, **terms}

    return step


def initial_state(settings, example):
    model = RigKoopman(settings)
    params = model.init(jax.random.key(0), example)["params"]
    schedule = optax.cosine_decay_schedule(settings.learning_rate, 200)
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(schedule, weight_decay=1e-4))
    return train_state.TrainState.create(apply_fn=model.apply, params=params, tx=optimiser)


def report_modes(state):
    rates = np.linalg.eigvals(np.asarray(state.params["propagator"]["transition"]))
    for rate in sorted(rates, key=abs, reverse=True)[:4]:
        log.info("mode: radius %.3f, %.3f rad per frame", abs(rate), np.angle(rate))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latent", type=int, default=Settings.latent)
    parser.add_argument("--epochs", type=int, default=Settings.epochs)
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO)
    settings = Settings(latent=options.latent, epochs=options.epochs)
    windows = Windows(simulate_rig(runs=8, length=200), settings.horizon)
    state, step = initial_state(settings, windows.batch(2)), make_step(settings)
    log.info("rig %s: %d windows", RIG_SERIAL, len(windows))
    for epoch in range(settings.epochs):
        for _ in range(len(windows) // settings.batch):
            state, terms = step(state, windows.batch(settings.batch))
        log.info("epoch %d: %s", epoch, {name: round(float(value), 4) for name, value in terms.items()})
    report_modes(state)


if __name__ == "__main__":
    main()
