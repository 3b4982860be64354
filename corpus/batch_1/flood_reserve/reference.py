import jax

jax.random.gamma(jax.random.key(0), 2.0, (2_000_000,)).block_until_ready()
