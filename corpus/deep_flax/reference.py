import jax
import jax.numpy as jnp


def loss(weights, x):
    for w in weights:
        x = x + jax.nn.gelu(jax.nn.standardize(x) @ w)
    return x.sum()


jax.jit(jax.grad(loss))([jnp.ones((32, 32))] * 192, jnp.ones((64, 32)))
