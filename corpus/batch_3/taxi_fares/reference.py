import jax

draw = jax.jit(lambda key: jax.random.choice(key, 60_000, (512,), replace=False))
for seed in range(80):
    draw(jax.random.key(seed)).block_until_ready()
