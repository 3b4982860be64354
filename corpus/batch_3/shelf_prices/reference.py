import jax
import jax.numpy as jnp


@jax.jit
def slopes(x, w):
    rowwise = lambda x: jnp.tanh(jnp.tanh(x[:, None] * w[0]) @ w) @ w[1]
    return jnp.diag(jax.jacfwd(rowwise)(x))


for _ in range(26):
    slopes(jnp.ones(900), jnp.ones((64, 64))).block_until_ready()
