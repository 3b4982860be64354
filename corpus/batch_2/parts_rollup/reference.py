import jax
import numpy as np
from jax.experimental import sparse

rng = np.random.default_rng(0)
a = sparse.BCOO((np.ones(2000, np.float32), rng.integers(300, size=(2000, 2), dtype=np.int32)), shape=(300, 300))
jax.jit(lambda a, b: a @ b)(a, a).data.block_until_ready()  # sorts all 2000 x 2000 pairs of entries
