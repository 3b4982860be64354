import jax
import jax.numpy as jnp


def loss(x):
    return jax.lax.associative_scan(lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), (x, x))[1].real.sum()


jax.jit(jax.grad(loss))(jnp.ones((1000, 24), jnp.complex64))
