import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)


def loss(factors, stacks):
    def apply(stack):
        return jax.lax.scan(lambda x, m: (m @ x, None), jnp.ones((10, 2), complex), factors[:, None, None] * stack)[0]

    return jax.vmap(apply)(stacks).real.sum()


trim_gradient = jax.jit(jax.grad(loss, 0))
mask_gradient = jax.jit(jax.grad(loss, 1))

args = jnp.ones(11), jnp.ones((2000, 11, 10, 10), complex)
for _ in range(5):
    trim_gradient(*args)
    mask_gradient(*args)
