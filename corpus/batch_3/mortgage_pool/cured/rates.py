"""Two-factor short rate with a house price index, under the pricing measure."""

import diffrax
import jax
import jax.numpy as jnp

YEARS, MONTHS = 10.0, 120
STEPS_PER_MONTH = 2
REVERSION = (0.08, 0.6)
LOADINGS = ((0.009, 0.0, 0.0), (-0.004, 0.006, 0.0), (0.01, 0.0, 0.07))


def drift(t, y, level):
    short = level + y[0] + y[1]
    return jnp.stack([-REVERSION[0] * y[0], -REVERSION[1] * y[1], short - 0.02])


def diffusion(t, y, level):
    return jnp.array(LOADINGS) * jnp.sqrt(1 + 8 * jnp.abs(y[0]))


def one_scenario(key, level):
    noise = diffrax.UnsafeBrownianPath(shape=(3,), key=key)
    terms = diffrax.MultiTerm(diffrax.ODETerm(drift), diffrax.ControlTerm(diffusion, noise))
    solution = diffrax.diffeqsolve(
        terms,
        diffrax.Euler(),
        0.0,
        YEARS,
        dt0=YEARS / (MONTHS * STEPS_PER_MONTH),
        y0=jnp.zeros(3),
        args=level,
        saveat=diffrax.SaveAt(ts=jnp.linspace(YEARS / MONTHS, YEARS, MONTHS)),
        adjoint=diffrax.ForwardMode(),
        max_steps=MONTHS * STEPS_PER_MONTH + 8,
    )
    return level + solution.ys[:, 0] + solution.ys[:, 1], jnp.exp(solution.ys[:, 2])


@jax.jit
def scenarios(keys, level):
    return jax.vmap(one_scenario, (0, None))(keys, level)
