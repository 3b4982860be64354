import jax.numpy as jnp
from flax import nnx

model = nnx.List([nnx.Dict(w=nnx.Param(jnp.ones(1)), b=nnx.Param(jnp.ones(1))) for _ in range(25)])
step = nnx.jit(lambda model: 0)
for _ in range(1800):
    step(model)
