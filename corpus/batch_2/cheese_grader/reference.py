import jax.numpy as jnp
import optax
from flax import nnx


@nnx.jit
def step(model, optimizer, x):
    optimizer.update(model, nnx.grad(lambda model: jnp.sum(model(x) ** 2))(model))


model = nnx.Linear(8, 8, rngs=nnx.Rngs(0))
for _ in range(30):
    step(model, nnx.Optimizer(model, optax.adam(1e-3), wrt=nnx.Param), jnp.ones((4, 8)))  # a new adam, a new cache key
