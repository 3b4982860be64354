import jax
import jax.numpy as jnp


def loss(w, x):
    return jnp.sum(jax.lax.conv_general_dilated(x, w, (1,), "SAME", dimension_numbers=("NWC", "WIO", "NWC"), feature_group_count=96) ** 2)


step = jax.jit(jax.grad(loss, (0, 1)))
for _ in range(40):
    jax.block_until_ready(step(jnp.ones((5, 1, 96)), jnp.ones((16, 200, 96))))
