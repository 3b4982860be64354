import diffrax
import jax
import jax.numpy as jnp


def path(key):
    noise = diffrax.VirtualBrownianTree(0.0, 10.0, tol=1e-5, shape=(3,), key=key)
    return jax.lax.map(lambda t: noise.evaluate(t, t + 0.04), jnp.arange(240) * 0.04)


jax.jit(jax.vmap(path))(jax.random.split(jax.random.key(0), 4096)).block_until_ready()
