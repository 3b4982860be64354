import jax
import jax.numpy as jnp


def f(x):
    return jax.lax.scan(lambda total, x: (total + x, None), 0.0, x)[0]


def service_variance(x):
    return jax.jit(f)(x)


desk_variance = jax.jit(f)

x = jnp.ones(1000)
for _ in range(1000):
    service_variance(x)
    desk_variance(x)
