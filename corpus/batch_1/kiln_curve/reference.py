import jax
import jax.numpy as jnp

x = jnp.linspace(0, 1, 5000)
jax.jit(jax.jacrev(lambda p, x: jnp.sin(x[:, None] * p).sum(1)))(jnp.ones(4), x).block_until_ready()
