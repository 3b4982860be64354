import os

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8"

import jax
import jax.numpy as jnp

mesh = jax.sharding.Mesh(jax.devices(), "x")
x = jax.device_put(jnp.ones(32), jax.NamedSharding(mesh, jax.P("x")))
jax.lax.fori_loop(0, 40_000, lambda i, x: jnp.roll(x, 1), x).block_until_ready()
