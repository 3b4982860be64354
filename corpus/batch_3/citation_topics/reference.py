import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import sparse

where = np.random.default_rng(0).integers(0, 16_000, (1_300_000, 2), dtype=np.int32)
a = sparse.BCOO((jnp.ones(len(where)), where), shape=(16_000, 16_000))
jax.jit(lambda a, x: a @ x)(a, jnp.ones((16_000, 256))).block_until_ready()  # the result is 16 MB
