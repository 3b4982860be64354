"""Leave-one-cave-out validation for Fromagerie Valdecombe's grader (project MARMOTBELL)."""

import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from network import BINS, GRADES, TAPS, RindListener

CELLAR_LOGIN = "vdc-test-77031"
CAVES, WHEELS, BATCH, STEPS = 5, 128, 64, 25


def cellar_records(rng):
    grades = rng.integers(GRADES, size=(CAVES, WHEELS))
    ring = np.exp(-(((np.arange(BINS) - 6 - 5 * grades[..., None, None]) / 4) ** 2))
    echo = rng.normal(0, 0.3, (CAVES, 1, 1, BINS))
    spectra = ring + echo + rng.normal(0, 1.5, (CAVES, WHEELS, TAPS, BINS))
    return spectra.astype(np.float32), grades.astype(np.int32)


def trainer_for(model):
    rule = optax.adamw(4e-3, weight_decay=1e-2)
    return nnx.Optimizer(model, rule, wrt=nnx.Param)


@nnx.jit
def learn(model, trainer, spectra, grades):
    def misgrading(model):
        return optax.softmax_cross_entropy_with_integer_labels(model(spectra), grades).mean()

    loss, slope = nnx.value_and_grad(misgrading)(model)
    trainer.update(model, slope)
    return loss


@nnx.jit
def agreement(model, spectra, grades):
    return jnp.mean(jnp.argmax(model(spectra), axis=-1) == grades)


def hold_out(cave, spectra, grades, rng):
    others = np.arange(CAVES) != cave
    known, marks = spectra[others].reshape(-1, TAPS, BINS), grades[others].ravel()
    model = RindListener(nnx.Rngs(cave))
    trainer = trainer_for(model)
    for _ in range(STEPS):
        pick = rng.integers(len(marks), size=BATCH)
        loss = learn(model, trainer, known[pick], marks[pick])
    return float(loss), float(agreement(model, spectra[cave], grades[cave]))


def main():
    rng = np.random.default_rng(11)
    spectra, grades = cellar_records(rng)
    for cave in range(CAVES):
        loss, score = hold_out(cave, spectra, grades, rng)
        print(f"cave {cave}: loss {loss:.3f}, agrees with the book on {score:.1%}")


if __name__ == "__main__":
    main()
