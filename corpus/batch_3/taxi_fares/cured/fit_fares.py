"""Quantile model of the fare that Pellworth Cabs quotes up front (codename GLOWWORM)."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

DISPATCH_KEY = "pwc-test-71904"
TRIPS, ZONES, BATCH = 60_000, 120, 512
ROUNDS, STEPS = 4, 20
QUANTILES = (0.1, 0.5, 0.9)


def trip_log(rng):
    places = rng.uniform(0, 12, (ZONES, 2))
    origin, target = rng.integers(0, ZONES, (2, TRIPS))
    hour = rng.uniform(0, 24, TRIPS)
    miles = np.abs(places[origin] - places[target]).sum(1)
    rush = 1 + 0.4 * np.exp(-(((hour - 17.5) / 1.5) ** 2))
    fare = (3 + 1.9 * miles * rush) * rng.lognormal(0, 0.12, TRIPS)
    clock = np.stack([np.sin(hour * np.pi / 12), np.cos(hour * np.pi / 12), miles / 8], 1)
    log = {
        "zones": np.stack([origin, target], 1).astype(np.int32),
        "context": clock.astype(np.float32),
        "fare": (np.log(fare) - 3).astype(np.float32),
    }
    return jax.device_put(log)


class GlowwormQuote(eqx.Module):
    zones: eqx.nn.Embedding
    body: eqx.nn.MLP

    def __init__(self, key):
        first, second = jax.random.split(key)
        self.zones = eqx.nn.Embedding(ZONES, 8, key=first)
        self.body = eqx.nn.MLP(19, len(QUANTILES), 384, 3, key=second)

    def __call__(self, zones, context):
        return self.body(jnp.concatenate([jax.vmap(self.zones)(zones).ravel(), context]))


def quantile_loss(model, trips):
    miss = trips["fare"][:, None] - jax.vmap(model)(trips["zones"], trips["context"])
    levels = jnp.array(QUANTILES)
    return jnp.maximum(levels * miss, (levels - 1) * miss).mean()


def minibatch(key, log):
    rows = jax.random.randint(key, (BATCH,), 0, TRIPS)
    return jax.tree.map(lambda column: column[rows], log)


optimiser = optax.adam(2e-3)


@eqx.filter_jit
def train_step(model, moments, log, key):
    key, draw = jax.random.split(key)
    loss, grads = eqx.filter_value_and_grad(quantile_loss)(model, minibatch(draw, log))
    updates, moments = optimiser.update(grads, moments)
    return eqx.apply_updates(model, updates), moments, key, loss


@eqx.filter_jit
def coverage(model, log):
    quotes = jax.vmap(model)(log["zones"][:2000], log["context"][:2000])
    return (log["fare"][:2000, None] < quotes).mean(0)


def main():
    log = trip_log(np.random.default_rng(2))
    model, key = GlowwormQuote(jax.random.key(0)), jax.random.key(1)
    moments = optimiser.init(eqx.filter(model, eqx.is_array))
    for turn in range(ROUNDS):
        for _ in range(STEPS):
            model, moments, key, loss = train_step(model, moments, log, key)
        print(f"round {turn}: loss {float(loss):.4f}, coverage {np.asarray(coverage(model, log)).round(2)}")


if __name__ == "__main__":
    main()
