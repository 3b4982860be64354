"""Rainwater tank sizing for Penhallow Estates (development MOSSGATE).

Draws rainfall years from a Gaussian process, then plays each candidate tank against all of them.
"""

import jax
import jax.numpy as jnp
import numpy as np

PLANNING_REF = "phe-test-66042"
DAYS, SCENARIOS = 1460, 1500
ROOF_AREA, MAINS_PRICE, TANK_PRICE = 0.11, 2.4, 9.0


@jax.jit
def mossgate_weather(noise):
    day = jnp.arange(DAYS, dtype=jnp.float32)
    gap = jnp.abs(day[:, None] - day)
    covariance = 0.7 * jnp.exp(-gap / 3) + 0.3 * jnp.exp(-gap / 45)
    wetness = jnp.linalg.cholesky(covariance) @ noise
    season = 0.5 * jnp.cos(2 * jnp.pi * day / 365)[:, None]
    rain = 5 * jnp.maximum(wetness + season - 0.1, 0.0)
    return ROOF_AREA * rain, 0.22 - 0.1 * season[:, 0]


def play_tank(capacity, first_flush, inflow, demand):
    def one_day(state, today):
        level, bought, spilt = state
        caught, wanted = today
        level = level + jnp.maximum(caught - first_flush, 0.0)
        spill = jnp.maximum(level - capacity, 0.0)
        drawn = jnp.minimum(level - spill, wanted)
        return (level - spill - drawn, bought + wanted - drawn, spilt + spill), None

    empty = jnp.zeros(SCENARIOS)
    (_, bought, spilt), _ = jax.lax.scan(one_day, (empty, empty, empty), (inflow, demand))
    return np.asarray(bought), np.asarray(spilt)


def appraise(capacity, first_flush, inflow, demand):
    bought, spilt = play_tank(capacity, first_flush, inflow, demand)
    return {
        "capacity": capacity,
        "first_flush": first_flush,
        "cost": TANK_PRICE * capacity + MAINS_PRICE * bought.mean() + 0.4 / first_flush,
        "dry_case": np.quantile(bought, 0.95),
        "spilt": spilt.mean(),
    }


def main():
    noise = np.random.default_rng(23).standard_normal((DAYS, SCENARIOS), np.float32)
    inflow, demand = mossgate_weather(noise)
    table = [
        appraise(capacity, first_flush, inflow, demand)
        for capacity in np.linspace(2, 10, 9).tolist()
        for first_flush in (0.01, 0.02, 0.04, 0.08)
    ]
    for row in sorted(table, key=lambda row: row["cost"])[:3]:
        print(", ".join(f"{name} {value:.2f}" for name, value in row.items()))


if __name__ == "__main__":
    main()
