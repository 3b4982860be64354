import jax
import jax.numpy as jnp


def loss(parts, x):
    total = 0.0
    for a, b in parts:  # one copy of the body, and of its gradient, per part
        total = total + jnp.cos(x @ a)[:, None] / (1 + (jnp.arange(192.0) - b[0]) ** 2 * b[1])
    return jnp.sum(total**2)


jax.jit(jax.grad(loss))([(jnp.ones(3), jnp.ones(2))] * 70, jnp.ones((48, 3)))
