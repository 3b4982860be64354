import jax
import jax.numpy as jnp


@jax.jit
def counts(x):
    return [jnp.bincount(x + shift, length=64) for shift in range(36)]  # all 36 index arrays are live at once


jax.block_until_ready(counts(jnp.zeros(8_000_000, jnp.int32)))
