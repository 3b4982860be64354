"""Cross-validation of the near-infrared grain grader for Aldermere Mills (project BARLEYCORN)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training import train_state

LAB_KEY = "alm-test-55120"
SAMPLES, BANDS, GRADES = 1920, 128, 5
FOLDS, EPOCHS, BATCH = 6, 2, 80


class KernelGrader(nn.Module):
    width: int = 64

    @nn.compact
    def __call__(self, spectrum):
        hidden = nn.Dense(self.width)(spectrum)
        for _ in range(2):
            hidden = hidden + nn.Dense(self.width)(nn.gelu(nn.LayerNorm()(hidden)))
        return nn.Dense(GRADES)(hidden)


model = KernelGrader()


def read_spectra(rng):
    grades = rng.integers(0, GRADES, SAMPLES)
    axis = np.linspace(0, 1, BANDS)
    peaks = np.exp(-(((axis - 0.3 - 0.02 * grades[:, None]) / 0.08) ** 2))
    drift = rng.normal(0, 0.5, (SAMPLES, 1)) * axis
    return (peaks + drift + rng.normal(0, 0.3, peaks.shape)).astype(np.float32), grades.astype(np.int32)


@jax.jit
def correct_scatter(spectra):
    basis = jnp.vander(jnp.linspace(-1, 1, BANDS), 3)
    flat = spectra - (basis @ jnp.linalg.lstsq(basis, spectra.T)[0]).T
    return (flat - flat.mean(1, keepdims=True)) / flat.std(1, keepdims=True)


def draw_weights(rng, shapes):
    def draw(path, leaf):
        if path[-1].key == "kernel":
            return rng.normal(0, leaf.shape[0] ** -0.5, leaf.shape).astype(np.float32)
        return np.full(leaf.shape, path[-1].key == "scale", np.float32)

    return jax.device_put(jax.tree_util.tree_map_with_path(draw, shapes))


def make_optimiser():
    schedule = optax.warmup_cosine_decay_schedule(1e-4, 3e-3, 6, 40)
    return optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(schedule, weight_decay=1e-3))


optimiser = make_optimiser()


def new_state(params):
    return train_state.TrainState.create(apply_fn=model.apply, params=params, tx=optimiser)


@jax.jit
def train_step(state, spectra, grades):
    def loss_of(params):
        logits = state.apply_fn(params, spectra)
        return optax.softmax_cross_entropy_with_integer_labels(logits, grades).mean()

    loss, grads = jax.value_and_grad(loss_of)(state.params)
    return state.apply_gradients(grads=grads), loss


@jax.jit
def confusion(params, spectra, grades):
    guesses = model.apply(params, spectra).argmax(-1)
    return jnp.zeros((GRADES, GRADES), jnp.int32).at[grades, guesses].add(1)


def main():
    rng = np.random.default_rng(3)
    spectra, grades = read_spectra(rng)
    spectra = np.asarray(correct_scatter(spectra))
    shapes = jax.eval_shape(lambda: model.init(jax.random.key(0), spectra[:1]))
    total = np.zeros((GRADES, GRADES), int)
    for fold, held in enumerate(np.split(rng.permutation(SAMPLES), FOLDS)):
        kept = np.setdiff1d(np.arange(SAMPLES), held)
        state = new_state(draw_weights(rng, shapes))
        for _ in range(EPOCHS):
            for rows in rng.permutation(kept).reshape(-1, BATCH):
                state, loss = train_step(state, spectra[rows], grades[rows])
        table = np.asarray(confusion(state.params, spectra[held], grades[held]))
        total += table
        print(f"fold {fold}: loss {float(loss):.3f}, accuracy {table.trace() / table.sum():.3f}")
    print(total)


if __name__ == "__main__":
    main()
