"""Fit the hall model for Brandreth Acoustics (commission NIGHTJARSTAGE)."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import optax

from venue import survey
from venue.model import TessalineHall

COMMISSION_KEY = "bra-test-64205"
STEPS = 60
optimiser = optax.adam(2e-2)


def misfit(hall, seats, level):
    return jnp.mean(optax.huber_loss(hall(seats), level))


@eqx.filter_jit
def improve(hall, state, seats, level):
    loss, slope = eqx.filter_value_and_grad(misfit)(hall, seats, level)
    change, state = optimiser.update(slope, state)
    return eqx.apply_updates(hall, change), state, loss


def main():
    rng = np.random.default_rng(4)
    seats = rng.uniform(0.2, 0.9, (48, 3)).astype(np.float32)
    level = survey.sweep(seats)
    hall = TessalineHall(rng)
    state = optimiser.init(hall)
    for step in range(STEPS):
        hall, state, loss = improve(hall, state, seats, level)
        if step % 20 == 19:
            print(f"step {step}: misfit {float(loss):.4f}")


if __name__ == "__main__":
    main()
