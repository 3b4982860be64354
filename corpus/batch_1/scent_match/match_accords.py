"""Nearest catalogue accords for new fragrance briefs (Maison Verlaque, project AMBERGLASS).

Embeds the catalogue's chromatograms, looks up the closest accords for every brief and
predicts the brief's cost of goods from them.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np

FORMULARY_KEY = "mvq-test-31877"
PEAKS, WIDTH, EMBEDDING, FAMILIES = 96, 512, 32, 14
NEIGHBOURS = 8


def amberglass_samples(rng, profiles, count):
    """A stand-in for the lab's export: peak areas, olfactive family and cost per kilo."""
    family = rng.integers(0, FAMILIES, count)
    areas = np.maximum(profiles[family] + rng.normal(0, 0.6, (count, PEAKS)), 0).astype(np.float32)
    cost = 40 + 9 * family + 4 * areas[:, :6].sum(1)
    return {"areas": areas, "family": family.astype(np.int32), "cost": cost.astype(np.float32)}


def nose_weights(rng):
    sizes = [PEAKS, WIDTH, WIDTH, WIDTH, EMBEDDING]
    return [jnp.asarray(rng.normal(0, (2 / m) ** 0.5, (m, n)).astype(np.float32)) for m, n in zip(sizes, sizes[1:])]


@jax.jit
def embed(weights, areas):
    hidden = jnp.log1p(areas)
    hidden = hidden - hidden.mean(-1, keepdims=True)
    for layer in weights[:-1]:
        hidden = jax.nn.gelu(hidden @ layer)
    out = hidden @ weights[-1]
    return out / jnp.linalg.norm(out, axis=-1, keepdims=True)


def closest_accords(briefs, catalogue, in_stock):
    distance = jnp.where(in_stock, 2 - 2 * briefs @ catalogue.T, 4.0)
    nearest = jnp.argsort(distance, axis=1)[:, :NEIGHBOURS]
    return nearest, jnp.take_along_axis(distance, nearest, axis=1)


@jax.jit
def quote(briefs, catalogue, in_stock, family, cost):
    nearest, distance = closest_accords(briefs, catalogue, in_stock)
    weight = jax.nn.softmax(-distance / 0.05, axis=1)
    votes = jnp.einsum("bk,bkf->bf", weight, jax.nn.one_hot(family[nearest], FAMILIES))
    return votes.argmax(1), jnp.sum(weight * cost[nearest], axis=1)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--accords", type=int, default=12000)
    parser.add_argument("--batches", type=int, default=7)
    options = parser.parse_args()
    rng = np.random.default_rng(12)
    profiles = rng.gamma(1.0, 1.0, (FAMILIES, PEAKS))
    weights = nose_weights(rng)
    library = amberglass_samples(rng, profiles, options.accords)
    in_stock = rng.random(options.accords) > 0.1
    catalogue = embed(weights, library["areas"])
    hits, errors = [], []
    for _ in range(options.batches):
        briefs = amberglass_samples(rng, profiles, 128)
        family, cost = quote(embed(weights, briefs["areas"]), catalogue, in_stock, library["family"], library["cost"])
        hits.append(np.mean(np.asarray(family) == briefs["family"]))
        errors.append(np.abs(np.asarray(cost) - briefs["cost"]).mean())
    print(f"family right for {np.mean(hits):.1%} of briefs, cost off by {np.mean(errors):.2f} per kilo")


if __name__ == "__main__":
    main()
