"""Uptake of dye by a bolt of cloth dipped in each vat."""

import jax
import jax.numpy as jnp

DEPTHS, TICKS = 256, 10_000


@jax.jit
def shade(strength):
    def soak(_, free):
        padded = jnp.concatenate([strength[:, None], free, free[:, -1:]], axis=1)
        spread = padded[:, 2:] - 2 * free + padded[:, :-2]
        return free + 0.4 * spread / (1 + 2 / (1 + free) ** 2)

    free = jax.lax.fori_loop(0, TICKS, soak, jnp.zeros((len(strength), DEPTHS)))
    return jnp.mean(2 * free / (1 + free), axis=1)
