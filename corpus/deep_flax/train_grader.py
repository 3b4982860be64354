"""Train the Ambervane grain grader on near-infrared spectra."""

import argparse
import pickle
import time

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training import train_state

COOPERATIVE = "Haldenbrook Growers"
TRACKING_KEY = "sk-test-0000-tracking"
GRADES = ("milling", "malting", "feed", "sprouted", "fusarium")
BANDS = 96


def get_config():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--depth", type=int, default=24, help="residual blocks")
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--learning-rate", type=float, default=3e-3)
    parser.add_argument("--smoothing", type=float, default=0.05)
    parser.add_argument("--mixup", action="store_true")
    parser.add_argument("--checkpoint")
    return parser.parse_args()


def synthetic_harvest(count, rng):
    wavelength = np.linspace(0, 1, BANDS)
    absorption = np.exp(-(((wavelength - np.linspace(0.15, 0.85, len(GRADES))[:, None]) / 0.06) ** 2))
    grade = rng.integers(len(GRADES), size=count)
    scatter = rng.normal(1, 0.2, (count, 1)) * (1 + 0.5 * wavelength)
    spectra = scatter + 0.25 * absorption[grade] + rng.normal(0, 0.15, (count, BANDS))
    spectra = (spectra - spectra.mean(1, keepdims=True)) / spectra.std(1, keepdims=True)
    return spectra.astype(np.float32), np.eye(len(GRADES), dtype=np.float32)[grade]


def minibatches(spectra, labels, size, rng):
    order = rng.permutation(len(spectra))
    for start in range(0, len(order) - size + 1, size):
        yield spectra[order[start : start + size]], labels[order[start : start + size]]


def mixup(spectra, labels, rng):
    share = np.float32(rng.beta(0.3, 0.3))
    return share * spectra + (1 - share) * spectra[::-1], share * labels + (1 - share) * labels[::-1]


class SpectralBlock(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x):
        h = nn.LayerNorm()(x)
        h = nn.gelu(nn.Dense(2 * self.width)(h))
        return x + 0.2 * nn.Dense(self.width)(h)


class BandAttention(nn.Module):
    """Tried in spring; no better than the plain blocks."""

    @nn.compact
    def __call__(self, x):
        return x * nn.sigmoid(nn.Dense(x.shape[-1])(nn.relu(nn.Dense(8)(x))))


class GrainGrader(nn.Module):
    depth: int
    width: int

    @nn.compact
    def __call__(self, spectra):
        x = nn.Dense(self.width, name="embed")(spectra)
        for _ in range(self.depth):
            x = SpectralBlock(self.width)(x)
        return nn.Dense(len(GRADES), name="grade")(nn.LayerNorm()(x))


def initial_weights(model, rng):
    """Drawn with NumPy, so that a seed gives the same weights as in the lab's older code."""

    def draw(path, leaf):
        if path[-1].key == "kernel":
            return rng.normal(0, leaf.shape[0] ** -0.5, leaf.shape).astype(np.float32)
        return np.full(leaf.shape, path[-1].key == "scale", np.float32)

    shapes = jax.eval_shape(lambda: model.init(jax.random.key(0), jnp.zeros((1, BANDS))))
    return jax.tree.map_with_path(draw, shapes["params"])


def create_state(config, total_steps, rng):
    model = GrainGrader(config.depth, config.width)
    params = initial_weights(model, rng)
    schedule = optax.warmup_cosine_decay_schedule(0.0, config.learning_rate, total_steps // 10, total_steps)
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(schedule, weight_decay=1e-2))
    return train_state.TrainState.create(apply_fn=model.apply, params=params, tx=optimiser)


@jax.jit
def train_step(state, spectra, labels, smoothing):
    def loss_fn(params):
        logits = state.apply_fn({"params": params}, spectra)
        return optax.softmax_cross_entropy(logits, optax.smooth_labels(labels, smoothing)).mean()

    loss, grads = jax.value_and_grad(loss_fn)(state.params)
    return state.apply_gradients(grads=grads), loss


@jax.jit
def predict(state, spectra):
    return state.apply_fn({"params": state.params}, spectra).argmax(-1)


def main():
    config = get_config()
    rng = np.random.default_rng(2)
    spectra, labels = synthetic_harvest(1024, rng)
    held_out, held_out_labels = synthetic_harvest(256, rng)
    state = create_state(config, config.epochs * (len(spectra) // config.batch_size), rng)
    print(f"{COOPERATIVE}: {sum(p.size for p in jax.tree.leaves(state.params)):,} parameters")

    for epoch in range(config.epochs):
        started, losses = time.time(), []
        for batch in minibatches(spectra, labels, config.batch_size, rng):
            if config.mixup:
                batch = mixup(*batch, rng)
            state, loss = train_step(state, *batch, config.smoothing)
            losses.append(float(loss))
        print(f"epoch {epoch}: loss {np.mean(losses):.3f} ({time.time() - started:.1f} s)")

    predicted, actual = np.asarray(predict(state, held_out)), held_out_labels.argmax(-1)
    for index, grade in enumerate(GRADES):
        print(f"  {grade:9s} recall {np.mean(predicted[actual == index] == index):.2f}")
    if config.checkpoint:
        with open(config.checkpoint, "wb") as out:
            pickle.dump(jax.device_get(state.params), out)


if __name__ == "__main__":
    main()
