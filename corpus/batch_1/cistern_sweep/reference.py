import jax
import jax.numpy as jnp

x = jnp.ones(4)
for i in range(36):
    jax.lax.scan(lambda c, x: (c + x * i, None), 0.0, x)
