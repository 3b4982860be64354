# Drumcallow cascade: hourly release policy under an ensemble of inflow years.
# Internal to Aberfoyne Hydro. Settings come from CASCADE_* environment variables.

import json
import os
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

YEARS = int(os.environ.get("CASCADE_YEARS", 60))
REPORT = os.environ.get("CASCADE_REPORT")
TELEMETRY_KEY = os.environ.get("CASCADE_KEY", "sk-test-0000-hydro")
HOURS = 8760

DAMS = {
    # name: (capacity in hm3, turbine limit in hm3/h, head in m, share of the catchment)
    "Drumcallow Upper": (310.0, 0.42, 118.0, 0.55),
    "Skerrivane": (95.0, 0.55, 64.0, 0.25),
    "Pollathorn Weir": (22.0, 0.70, 19.0, 0.20),
}


class Plant(NamedTuple):
    capacity: jax.Array
    turbine_limit: jax.Array
    head: jax.Array
    catchment: jax.Array


class State(NamedTuple):
    storage: jax.Array
    in_transit: jax.Array
    spilled: jax.Array


def inflow_series(years, rng):
    days = np.arange(years * 365)
    snowmelt = np.exp(-(((days % 365) - 135) / 32.0) ** 2)
    storms = np.convolve(rng.gamma(0.15, 2.0, len(days)), np.exp(-np.arange(12) / 3.0), "same")
    return np.repeat(0.08 + 0.7 * snowmelt + 0.12 * storms, 24).astype(np.float32)


def tariff_series(years, rng):
    hour = np.arange(years * HOURS) % 24
    peak = 55 + 28 * np.exp(-(((hour - 18) / 2.5) ** 2))
    return (peak * rng.lognormal(0, 0.12, len(hour))).astype(np.float32)


def evaporation(storage, plant, celsius):
    surface = 0.3 * (storage / plant.capacity) ** (2 / 3)
    return 1e-4 * surface * jnp.maximum(celsius, 0)


def flood_rule(storage, tariff, plant):
    excess = jnp.maximum(storage - 0.9 * plant.capacity, 0.0)
    return plant.turbine_limit, 0.2 * excess


def market_rule(storage, tariff, plant):
    eagerness = jax.nn.sigmoid((tariff - 62.0) / 6.0 + 4.0 * (storage / plant.capacity - 0.6))
    return eagerness * plant.turbine_limit, jnp.zeros_like(storage)


@jax.jit
def decide_release(storage, tariff, plant):
    flooding = jnp.any(storage > 0.92 * plant.capacity)
    turbined, spill = lax.cond(flooding, flood_rule, market_rule, storage, tariff, plant)
    return jnp.minimum(turbined, storage), spill


def operate(plant, inflow, tariff):
    def hour(state, drivers):
        water, price = drivers
        storage = state.storage + plant.catchment * water + state.in_transit
        turbined, spill = decide_release(storage, price, plant)
        outflow = turbined + spill
        downstream = jnp.concatenate([jnp.zeros(1), outflow[:-1]])
        energy = 2.4 * jnp.sum(turbined * plant.head * (0.7 + 0.3 * storage / plant.capacity))
        return State(storage - outflow, downstream, state.spilled + spill), (energy, storage[0])

    start = State(0.6 * plant.capacity, jnp.zeros(len(DAMS)), jnp.zeros(len(DAMS)))
    return lax.scan(hour, start, (inflow, tariff))


def summarise(final, energy, level, tariff):
    revenue = (energy * tariff).reshape(-1, HOURS).sum(axis=1) / 1e6
    return {
        "revenue_meur": {f"p{q}": round(float(np.percentile(revenue, q)), 2) for q in (10, 50, 90)},
        "lowest_storage": round(float(level.min()), 1),
        "spill_per_year": {name: round(float(v) / YEARS, 1) for name, v in zip(DAMS, np.asarray(final.spilled))},
    }


def draw_duration_curve(level, path):
    import matplotlib.pyplot as plt

    plt.plot(np.linspace(0, 100, len(level)), np.sort(level)[::-1])
    plt.xlabel("% of hours exceeded")
    plt.savefig(path)


rng = np.random.default_rng(1964)
plant = Plant(*(jnp.asarray(column) for column in zip(*DAMS.values())))
results = {}
for scenario, wetness in (("dry", 0.8), ("historic", 1.0), ("wet", 1.25)):
    inflow, tariff = wetness * inflow_series(YEARS, rng), tariff_series(YEARS, rng)
    final, (energy, level) = operate(plant, inflow, tariff)
    results[scenario] = summarise(final, np.asarray(energy), np.asarray(level), tariff)

print(json.dumps(results, indent=1))
if REPORT:
    draw_duration_curve(np.asarray(level), REPORT)
