import jax
import jax.numpy as jnp


def forward(w, x):
    for _ in range(800):
        x = jax.nn.gelu(x @ w)
    return x


jax.jit(forward)(jnp.ones((16, 16)), jnp.ones((64, 16)))
