import jax
import jax.numpy as jnp


def f(x):
    return jnp.log(jnp.exp(x))


g = jax.jit(f)
print(f(100.0), g(100.0))
