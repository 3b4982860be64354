import jax
import jax.numpy as jnp

jax.grad(lambda x: jnp.linalg.eig(x)[1].real.sum())(jnp.eye(2))
