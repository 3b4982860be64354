import flax.linen as nn
import jax
import numpy as np

a = np.random.default_rng(0).normal(size=(1536, 1536))


class M(nn.Module):
    @nn.compact
    def __call__(self):
        return self.param("w", lambda key: np.linalg.eigh(a)[1][0])


params = {"params": {"w": np.ones(1536)}}  # already there, yet each apply runs the initialiser
jax.jit(lambda p: [M().apply(p) for _ in range(7)])(params)
