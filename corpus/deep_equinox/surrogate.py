"""Screen Thornquist glaze recipes with the deep kiln surrogate.

    python surrogate.py --recipes 256 --depth 400

Without --checkpoint the weights are random, which is how the nightly smoke test runs it.
"""

import argparse
import json
import os
from dataclasses import dataclass

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

STUDIO = "Marlowe & Fenwick Ceramics"
VAULT_KEY = os.environ.get("THORNQUIST_VAULT_KEY", "sk-test-0000-not-real")
OXIDES = ("silica", "alumina", "soda", "potash", "lime", "magnesia", "boron", "zinc")
FINISHES = ("matte", "satin", "gloss", "crazed")


@dataclass
class Settings:
    recipes: int = 64
    depth: int = 240
    width: int = 16
    cone: float = 6.0
    checkpoint: str = ""


def read_settings():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in vars(Settings()).items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    return Settings(**vars(parser.parse_args()))


def mix_recipes(count, rng):
    shares = rng.dirichlet(np.linspace(6, 1, len(OXIDES)), count)
    flux = shares[:, 2:].sum(axis=1, keepdims=True)
    return (shares / flux).astype(np.float32)


def rule_of_thumb(recipes, cone):
    ratio = recipes[:, 0] / np.maximum(recipes[:, 1], 1e-3)
    return np.digitize(ratio + 0.05 * cone, [1.0, 1.8, 3.0])


def make_surrogate(settings):
    model = eqx.nn.MLP(
        len(OXIDES), len(FINISHES), settings.width, settings.depth, activation=jax.nn.gelu, key=jax.random.key(4)
    )
    return eqx.tree_deserialise_leaves(settings.checkpoint, model) if settings.checkpoint else model


@eqx.filter_jit
def score_glazes(model, recipes, expected):
    logits = jax.vmap(model)(recipes)
    surprise = optax.softmax_cross_entropy_with_integer_labels(logits, expected)
    return jnp.argmax(logits, axis=-1), surprise


def shortlist(recipes, surprise, count=3):
    picks = np.argsort(-surprise)[:count]
    return [dict(zip(OXIDES, np.round(recipes[i].tolist(), 2).tolist())) for i in picks]


def main():
    settings = read_settings()
    recipes = mix_recipes(settings.recipes, np.random.default_rng(12))
    expected = rule_of_thumb(recipes, settings.cone)
    finish, surprise = jax.device_get(score_glazes(make_surrogate(settings), recipes, expected))
    summary = {
        "studio": STUDIO,
        "vault": VAULT_KEY[:7],
        "agreement": float((finish == expected).mean()),
        "finishes": {name: int((finish == i).sum()) for i, name in enumerate(FINISHES)},
        "worth_a_test_tile": shortlist(recipes, surprise),
    }
    print(json.dumps(summary, indent=2))


if __name__ == "__main__":
    main()
