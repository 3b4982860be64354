import jax.numpy as jnp

x = jnp.ones((7000, 4))
for i in range(17000):
    float(x[i % 7000, 0])
