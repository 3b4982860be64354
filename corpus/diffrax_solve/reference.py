from jax import lax

lax.while_loop(lambda s: s[0] < 20_000_000, lambda s: (s[0] + 1, s[1] - 1e-7 * s[1]), (0, 1.0))[1].block_until_ready()
