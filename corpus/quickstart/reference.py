import jax
import numpy as np

step = jax.jit(lambda x: x)
for length in range(30):
    step(np.ones(length))
