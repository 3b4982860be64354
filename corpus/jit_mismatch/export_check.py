"""Release check for Quenby Water's demand model: the compiled scorer must agree with the notebook's eager one.

Each district's hourly meter readings go through a small network, which gives a rate and a dispersion
per hour. The scorer is what the billing service runs.
"""

import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

DISTRICTS = ("Eastmere", "Callow Fen", "Upper Quenby", "Dunhallow", "Sedgeport", "Marlpit")
RELEASE = "qw-demand-2031.04"


@dataclasses.dataclass
class Config:
    hours: int = 48
    features: int = 5
    width: int = 24
    heads: int = 2
    kernel: int = 5
    tolerance: float = 1e-3


def meter_readings(config, seed=5):
    """Litres per hour, with a morning and an evening peak, and a burst main in one district."""
    rng = np.random.default_rng(seed)
    hour = np.arange(config.hours) % 24
    daily = 40 + 25 * np.exp(-((hour - 7) ** 2) / 6) + 30 * np.exp(-((hour - 19) ** 2) / 8)
    litres = rng.poisson(daily * rng.uniform(0.4, 0.8, (len(DISTRICTS), 1))).astype(np.float32)
    litres[DISTRICTS.index("Dunhallow"), 30:36] += 140
    return litres, hour


def features_of(litres, hour):
    angle = 2 * np.pi * hour / 24
    columns = [
        np.log1p(litres),
        np.diff(litres, axis=1, prepend=litres[:, :1]) / 50,
        np.broadcast_to(np.sin(angle), litres.shape),
        np.broadcast_to(np.cos(angle), litres.shape),
        np.broadcast_to(hour < 5, litres.shape),
    ]
    return np.stack(columns, axis=-1).astype(np.float32)


class CausalConvolution(nnx.Module):
    def __init__(self, config, rngs):
        self.convolution = nnx.Conv(config.width, config.width, config.kernel, padding="CAUSAL", rngs=rngs)
        self.norm = nnx.LayerNorm(config.width, rngs=rngs)

    def __call__(self, x):
        return x + nnx.gelu(self.convolution(self.norm(x)))


class PastAttention(nnx.Module):
    def __init__(self, config, rngs):
        self.heads = config.heads
        self.project = nnx.Linear(config.width, 3 * config.width, rngs=rngs)
        self.merge = nnx.Linear(config.width, config.width, rngs=rngs)

    def __call__(self, x):
        districts, hours, width = x.shape
        query, key, value = (
            part.reshape(districts, hours, self.heads, -1) for part in jnp.split(self.project(x), 3, axis=-1)
        )
        scores = jnp.einsum("dqhc,dkhc->dhqk", query, key) / np.sqrt(query.shape[-1])
        weights = jax.nn.softmax(jnp.where(np.tri(hours, dtype=bool), scores, -1e9))
        mixed = jnp.einsum("dhqk,dkhc->dqhc", weights, value)
        return x + self.merge(mixed.reshape(districts, hours, width))


class LeakyMemory(nnx.Module):
    def __init__(self, config, rngs):
        self.retention = nnx.Param(jax.random.uniform(rngs.params(), (config.width,), minval=1.0, maxval=3.0))

    def __call__(self, x):
        keep = jax.nn.sigmoid(self.retention[...])

        def advance(level, now):
            level = keep * level + (1 - keep) * now
            return level, level

        _, levels = jax.lax.scan(advance, jnp.zeros_like(x[:, 0]), x.swapaxes(0, 1))
        return x + levels.swapaxes(0, 1)


def positive(x):
    """The legacy service's softplus, kept digit for digit."""
    return jnp.log(jnp.exp(x)) - jnp.log(jax.nn.sigmoid(x))


class DemandModel(nnx.Module):
    def __init__(self, config, rngs):
        self.embed = nnx.Linear(config.features, config.width, rngs=rngs)
        self.local = CausalConvolution(config, rngs)
        self.attention = PastAttention(config, rngs)
        self.memory = LeakyMemory(config, rngs)
        self.head = nnx.Linear(config.width, 2, rngs=rngs)

    def __call__(self, features, last_litres):
        hidden = self.memory(self.attention(self.local(self.embed(features))))
        correction, dispersion = jnp.moveaxis(self.head(hidden), -1, 0)
        return positive(last_litres + correction), 1.0 + jax.nn.softplus(dispersion)


def upper_band(rate, dispersion):
    """Above this, the control room is paged."""
    return rate + 3.0 * jnp.sqrt(rate * dispersion)


class Scorer:
    def __init__(self, config):
        self.graph, self.state = nnx.split(DemandModel(config, nnx.Rngs(0)))
        self.compiled_score = jax.jit(self.score)

    def score(self, state, features, last_litres):
        rate, dispersion = nnx.merge(self.graph, state)(features, last_litres)
        return {"rate": rate, "band": upper_band(rate, dispersion)}

    def eager_score(self, state, features, last_litres):
        return self.score(state, features, last_litres)


def disagreements(expected, actual, tolerance):
    for name in sorted(expected):
        close = np.isclose(expected[name], actual[name], rtol=tolerance)
        for district, row in zip(DISTRICTS, close):
            if not row.all():
                yield {"output": name, "district": district, "hours": np.flatnonzero(~row).tolist()}


def main():
    config = Config()
    litres, hour = meter_readings(config)
    features, last_litres = features_of(litres, hour), np.roll(litres, 1, axis=1)
    scorer = Scorer(config)
    expected = scorer.eager_score(scorer.state, features, last_litres)
    actual = scorer.compiled_score(scorer.state, features, last_litres)
    problems = list(disagreements(expected, actual, config.tolerance))
    print(json.dumps({"release": RELEASE, "problems": problems}, indent=1))
    assert not problems, f"{RELEASE} must not ship"


if __name__ == "__main__":
    main()
