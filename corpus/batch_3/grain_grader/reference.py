from functools import partial

import jax
import jax.numpy as jnp
import optax


@partial(jax.jit, static_argnums=0)
def step(tx, params, state):
    return tx.update(params, state)


params = [jnp.ones(n) for n in range(8, 20)]
for _ in range(12):
    tx = optax.adam(1e-3)  # the same settings, but never equal to the last one
    step(tx, params, tx.init(params))
