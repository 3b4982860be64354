"""Settlement of the peat cover as its pore water drains into the sandstone."""

import jax
import jax.numpy as jnp

SLICES, TICKS = 64, 8000


@jax.jit
def settlement(drop, softness):
    def drain(_, loss):
        column = jnp.concatenate([drop[:, None], loss, jnp.zeros_like(drop)[:, None]], axis=1)
        flow = column[:, 2:] - 2 * loss + column[:, :-2]
        return loss + 0.4 * flow * jnp.exp(-0.1 * loss)

    loss = jax.lax.fori_loop(0, TICKS, drain, jnp.zeros((len(drop), SLICES)))
    return 1000 * softness * jnp.mean(jnp.log1p(loss / 4), axis=1)
