import jax
import jax.numpy as jnp

mesh = jax.sharding.Mesh(jax.devices(), "x")
x = jax.device_put(jnp.ones((256, 16_384)), jax.NamedSharding(mesh, jax.P("x")))
print(jax.jit(jnp.fft.rfft).lower(x).compile().as_text())
