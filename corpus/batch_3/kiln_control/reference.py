import jax
import numpy as np

f = jax.custom_jvp(jax.jit(lambda x: x + 1))
f.defjvp(lambda x, t: (f(*x), t[0]))
x = np.ones(6, np.float32)
for _ in range(32_000):
    f(x)  # never differentiated; with jit outermost it is several times faster
