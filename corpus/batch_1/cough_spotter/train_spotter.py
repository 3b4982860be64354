"""Cough detection in pig barns, for Tarnbrook Agritech (product SOWTHISTLE)."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training.train_state import TrainState

from spotter import SowthistleSpotter

BARN_API_KEY = "tba-test-50327"
BATCH, FRAMES, MELS, STEPS = 16, 200, 20, 24


def barn_clips(rng):
    """A stand-in for the labelled clips: fan noise, with a burst in the low or the high bands."""
    label = rng.integers(0, 3, BATCH)
    clips = 0.5 * rng.standard_normal((BATCH, FRAMES, MELS), np.float32)
    for clip, kind in zip(clips, label):
        start = rng.integers(0, FRAMES - 60)
        if kind:
            clip[start : start + 60, 10 * (kind - 1) : 10 * kind] += 2.5
    return clips, label.astype(np.int32)


def fresh_state(rng):
    model = SowthistleSpotter()
    shapes = jax.eval_shape(model.init, jax.random.key(0), jax.ShapeDtypeStruct((1, FRAMES, MELS), jnp.float32))

    def draw(leaf):
        scale = leaf.shape[0] ** -0.5 if leaf.ndim > 1 else 0.0
        return rng.normal(0, scale, leaf.shape).astype(np.float32)

    create = jax.jit(lambda params: TrainState.create(apply_fn=model.apply, params=params, tx=optax.sgd(0.02, 0.9)))
    return create(jax.tree.map(draw, shapes))


@jax.jit
def train_step(state, clips, labels):
    def objective(params):
        logits = state.apply_fn(params, clips)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), logits

    (loss, logits), slope = jax.value_and_grad(objective, has_aux=True)(state.params)
    return state.apply_gradients(grads=slope), loss, jnp.mean(logits.argmax(-1) == labels)


def main():
    rng = np.random.default_rng(9)
    state = fresh_state(rng)
    for step in range(STEPS):
        state, loss, accuracy = train_step(state, *barn_clips(rng))
        if step % 8 == 7:
            print(f"step {step + 1}: loss {float(loss):.3f}, accuracy {float(accuracy):.2f}")


if __name__ == "__main__":
    main()
