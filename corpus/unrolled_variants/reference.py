import jax
import jax.numpy as jnp


def step(i, x):
    return x.at[i].set(x[i - 1] + 1)


@jax.jit
def firmware_track(x):
    for i in range(200):
        x = step(i, x)
    return x


@jax.jit
def shore_track(x):
    return jax.lax.fori_loop(0, 200, step, x)


x = jnp.ones(200)
firmware_track(x)
shore_track(x)
