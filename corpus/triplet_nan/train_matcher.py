"""Supplier matching for Brackwater Freight: embeds invoice lines so that one supplier's lie close together."""

import argparse
import collections
import zlib
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

SUPPLIERS = [
    "Okonma Marine Paints",
    "Vellacourt Cordage",
    "Hythe and Drummel Bunkering",
    "Pellinore Cold Chain",
    "Saltmarch Pilotage",
    "Ardquist Crane Hire",
    "Tessaly Port Catering",
    "Norrowgate Surveyors",
]
ITEMS = ["monthly retainer", "call-out fee", "spare parts", "overtime", "fuel surcharge", "inspection"]
BUCKETS, LENGTH = 512, 40


class Batch(NamedTuple):
    tokens: np.ndarray
    mask: np.ndarray
    supplier: np.ndarray


def misspell(text, rng):
    letters = list(text)
    for position in rng.integers(len(letters), size=rng.integers(3)):
        letters[position] = rng.choice(list("aeiou "))
    return "".join(letters)


def invoice_lines(count, seed):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        supplier = int(rng.integers(len(SUPPLIERS)))
        yield f"{misspell(SUPPLIERS[supplier], rng)} {rng.choice(ITEMS)}".lower(), supplier


def trigrams(text):
    hashed = [zlib.crc32(text[i : i + 3].encode()) % BUCKETS for i in range(len(text) - 2)][:LENGTH]
    padding = [0] * (LENGTH - len(hashed))
    return hashed + padding, [1.0] * len(hashed) + padding


class Ledger:
    """Draws batches with several lines of each supplier, as hard mining needs."""

    def __init__(self, count, seed):
        self.by_supplier = collections.defaultdict(list)
        for text, supplier in invoice_lines(count, seed):
            self.by_supplier[supplier].append(trigrams(text))
        self.rng = np.random.default_rng(seed + 1)

    def batch(self, per_supplier):
        rows = []
        for supplier, lines in sorted(self.by_supplier.items()):
            chosen = self.rng.choice(len(lines), per_supplier, replace=False)
            rows += [(*lines[index], supplier) for index in chosen]
        tokens, mask, supplier = zip(*rows)
        return Batch(np.array(tokens, np.int32), np.array(mask, np.float32), np.array(supplier, np.int32))


class GatedBlock(eqx.Module):
    norm: eqx.nn.LayerNorm
    value: eqx.nn.Linear
    gate: eqx.nn.Linear
    out: eqx.nn.Linear

    def __init__(self, width, key):
        keys = jax.random.split(key, 3)
        self.norm = eqx.nn.LayerNorm(width)
        self.value = eqx.nn.Linear(width, 2 * width, key=keys[0])
        self.gate = eqx.nn.Linear(width, 2 * width, key=keys[1])
        self.out = eqx.nn.Linear(2 * width, width, key=keys[2])

    def __call__(self, x):
        y = self.norm(x)
        return x + self.out(self.value(y) * jax.nn.silu(self.gate(y)))


class LineEncoder(eqx.Module):
    table: eqx.nn.Embedding
    blocks: list
    head: eqx.nn.Linear

    def __init__(self, width, depth, key):
        table_key, head_key, *keys = jax.random.split(key, depth + 2)
        self.table = eqx.nn.Embedding(BUCKETS, width, key=table_key)
        self.blocks = [GatedBlock(width, block_key) for block_key in keys]
        self.head = eqx.nn.Linear(width, width // 2, key=head_key)

    def __call__(self, tokens, mask):
        pooled = mask @ jax.vmap(self.table)(tokens) / jnp.maximum(mask.sum(), 1.0)
        for block in self.blocks:
            pooled = block(pooled)
        return jnp.clip(self.head(pooled), -3.0, 3.0)


def pairwise_distances(embeddings):
    return jnp.linalg.norm(embeddings[:, None] - embeddings[None], axis=-1)


def hardest_triplets(distances, supplier):
    same = supplier[:, None] == supplier[None]
    positive = jnp.where(same & ~jnp.eye(len(supplier), dtype=bool), distances, 0.0).max(axis=1)
    negative = jnp.where(same, jnp.inf, distances).min(axis=1)
    return positive, negative


def triplet_loss(encoder, batch, margin):
    embeddings = jax.vmap(encoder)(batch.tokens, batch.mask)
    positive, negative = hardest_triplets(pairwise_distances(embeddings), batch.supplier)
    return jax.nn.softplus(positive - negative + margin).mean(), (positive < negative).mean()


class Trainer:
    def __init__(self, options):
        self.margin = options.margin
        self.encoder = LineEncoder(options.width, options.depth, jax.random.key(7))
        schedule = optax.warmup_cosine_decay_schedule(1e-4, 3e-3, 10, options.steps)
        self.optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(schedule))
        self.state = self.optimiser.init(eqx.filter(self.encoder, eqx.is_array))
        self.history = []
        self._update = eqx.filter_jit(self.update)

    def update(self, encoder, state, batch):
        (loss, separated), grads = eqx.filter_value_and_grad(triplet_loss, has_aux=True)(encoder, batch, self.margin)
        updates, state = self.optimiser.update(grads, state)
        return eqx.apply_updates(encoder, updates), state, loss, separated

    def step(self, batch):
        self.encoder, self.state, loss, separated = self._update(self.encoder, self.state, batch)
        self.history.append((float(loss), float(separated)))


def recall_at_one(encoder, batch):
    embeddings = np.asarray(jax.vmap(encoder)(batch.tokens, batch.mask))
    distances = np.array(pairwise_distances(embeddings))
    np.fill_diagonal(distances, np.inf)
    return (batch.supplier[distances.argmin(axis=1)] == batch.supplier).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--depth", type=int, default=3)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--margin", type=float, default=0.2)
    options = parser.parse_args()
    training, held_out = Ledger(2000, seed=3), Ledger(400, seed=11)
    trainer = Trainer(options)
    for step in range(options.steps):
        trainer.step(training.batch(per_supplier=4))
        if step % 50 == 0:
            print("step {}: loss {:.4f}, separated {:.0%}".format(step, *trainer.history[-1]))
    print(f"Brackwater recall@1: {recall_at_one(trainer.encoder, held_out.batch(per_supplier=8)):.1%}")


if __name__ == "__main__":
    main()
