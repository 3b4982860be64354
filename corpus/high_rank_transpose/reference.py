import jax
import numpy as np

jax.jit(lambda x: x.T)(np.ones((2,) * 16))
