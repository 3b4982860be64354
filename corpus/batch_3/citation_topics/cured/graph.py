"""The citation graph, and abstracts smoothed over it."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import sparse

PAPERS, CITATIONS, WIDTH, TOPICS = 16_000, 680_000, 256, 12


def load_corpus(rng):
    topic = np.arange(PAPERS, dtype=np.int32) % TOPICS
    citing = rng.integers(0, PAPERS, CITATIONS, dtype=np.int32)
    hop = rng.integers(1, PAPERS // TOPICS, CITATIONS, dtype=np.int32) * TOPICS
    stray = rng.integers(0, TOPICS, CITATIONS, dtype=np.int32) * (rng.random(CITATIONS) < 0.6)
    cited = (citing + hop + stray) % PAPERS
    abstracts = rng.standard_normal((PAPERS, WIDTH), dtype=np.float32)
    abstracts += 0.06 * rng.standard_normal((TOPICS, WIDTH), dtype=np.float32)[topic]
    return citing, cited, abstracts, topic


def normalised_links(citing, cited):
    rows, columns = np.concatenate([citing, cited]), np.concatenate([cited, citing])
    degree = np.bincount(rows, minlength=PAPERS).astype(np.float32)
    weights = (degree[rows] * degree[columns]) ** -0.5
    return sparse.BCOO((jnp.asarray(weights), jnp.asarray(np.stack([rows, columns], 1))), shape=(PAPERS, PAPERS))


@jax.jit
def with_neighbours(links, abstracts):
    around = jax.lax.map(lambda column: links @ column, abstracts.T, batch_size=8).T
    blended = 0.1 * abstracts + 0.9 * around
    return (blended - blended.mean(0)) / blended.std(0)
