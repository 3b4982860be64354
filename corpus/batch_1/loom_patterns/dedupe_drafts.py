"""Evolves weaving drafts for Hallowick Mills (collection TEASELMOTH).

A draft says which warp ends are lifted on one pick. Each generation mutates the population,
simulates how the cloth drapes, and shares fitness among identical drafts to keep variety.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

MILL_PASSCODE = "hwm-test-24690"
DRAFTS, ENDS, GENERATIONS, HIDDEN = 384, 176, 24, 640


class TeaselmothLoom(NamedTuple):
    into: jax.Array
    coupling: jax.Array
    wanted: jax.Array


def build_loom(rng):
    def draw(*shape):
        return jnp.asarray(rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32))

    return TeaselmothLoom(draw(ENDS, HIDDEN), draw(HIDDEN, HIDDEN), draw(HIDDEN))


def drape_score(loom, drafts):
    """Relaxes the surrogate cloth to rest, and compares it with the designer's swatch."""
    load = (2.0 * drafts - 1) @ loom.into
    rest = jax.lax.fori_loop(0, 8, lambda _, sag: jnp.tanh(load + 0.6 * sag @ loom.coupling), jnp.zeros_like(load))
    floats = jnp.mean(drafts[:, 1:] == drafts[:, :-1], axis=1)
    return rest @ loom.wanted - 2 * floats


def count_twins(drafts):
    _, kind, counts = jnp.unique(drafts, axis=0, size=DRAFTS, return_inverse=True, return_counts=True)
    return counts[kind.ravel()], jnp.sum(counts > 0)


@jax.jit
def generation(loom, drafts, rivals, flips):
    score = drape_score(loom, drafts)
    twins, distinct = count_twins(drafts)
    shared = score - 0.05 * jnp.log(twins)
    winners = jnp.where(shared[rivals[0]] > shared[rivals[1]], rivals[0], rivals[1])
    return drafts[winners] ^ flips, score.max(), distinct


def main():
    rng = np.random.default_rng(17)
    loom = build_loom(rng)
    drafts = rng.integers(0, 2, (DRAFTS, ENDS), dtype=np.int32)
    for number in range(GENERATIONS):
        rivals = rng.integers(0, DRAFTS, (2, DRAFTS), dtype=np.int32)
        flips = (rng.random((DRAFTS, ENDS)) < 0.004).astype(np.int32)
        drafts, best, distinct = generation(loom, drafts, rivals, flips)
        drafts = np.asarray(drafts)
        if number % 8 == 7:
            print(f"generation {number + 1}: best {float(best):.3f}, {int(distinct)} distinct drafts")


if __name__ == "__main__":
    main()
