"""The slow program that docs/architecture.md follows: `reduce robots.py --oracle 'run_time>1'`."""

import jax
import jax.numpy as jnp


class Arena:
    def __init__(self, size):
        self.size = size

    def reset(self, position):
        terrain = jnp.outer(position, position)
        terrain = jax.lax.fori_loop(0, 30, lambda _, t: jnp.sin(t) + 0.1 * jnp.roll(t, 1, 0), terrain)
        return terrain.mean(axis=0)

    def step(self, position):
        position = position + 0.01 * jnp.tanh(position)
        has_left = jnp.abs(position).max() > self.size
        return jax.lax.cond(has_left, self.reset, lambda p: p, position)


arena = Arena(size=5.0)
step = jax.jit(jax.vmap(arena.step))
positions = jax.random.normal(jax.random.key(0), (256, 32))
for _ in range(40):
    positions = step(positions)
print(positions.mean())
