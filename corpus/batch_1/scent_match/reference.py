import jax
import jax.numpy as jnp

x = jax.random.uniform(jax.random.key(0), (896, 12000))
jax.jit(lambda x: jnp.argsort(x)[:, :8])(x).block_until_ready()
