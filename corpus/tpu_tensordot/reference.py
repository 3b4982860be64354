import jax
import jax.numpy as jnp

merge_direct = jax.jit(lambda x, y: jnp.tensordot(x, y, 6))
merge_flattened = jax.jit(lambda x, y: (x.reshape(64, 64) @ y.reshape(64, 64)).reshape(x.shape))

x = jnp.ones((2,) * 12)
merge_direct(x, x)
merge_flattened(x, x)
