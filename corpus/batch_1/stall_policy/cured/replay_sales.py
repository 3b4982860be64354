"""Replays the refill rule of Orrery Vending (fleet PUFFINVEND) hour by hour.

The stock of one hour is an input to the next forecast, so the hours cannot be batched.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from forecaster import PuffinvendModel

TELEMETRY_KEY = "orv-test-39158"
MACHINES, WEATHER, WIDTH, HOURS, SHELF = 24, 12, 64, 1200, 40.0


@jax.jit
def weather_history(noise):
    """Smooth stand-in weather, from a Gaussian process over the hours."""
    hour = jnp.arange(HOURS, dtype=jnp.float32)
    covariance = jnp.exp(-jnp.abs(hour[:, None] - hour) / 18)
    return jnp.linalg.cholesky(covariance) @ noise


def expected_sales(model, weather, stock):
    return jax.nn.softplus(model(jnp.concatenate([weather, stock / SHELF])) + 1)


def replay(model, weather, rng):
    graph, state = nnx.split(model)
    leaves, tree = jax.tree.flatten(state)
    forecast = jax.jit(lambda leaves, *inputs: expected_sales(nnx.merge(graph, tree.unflatten(leaves)), *inputs))
    stock, sold, missed, visits = np.full(MACHINES, SHELF, np.float32), 0.0, 0.0, 0
    for hour in range(HOURS):
        rate = np.asarray(forecast(leaves, weather[hour], stock))
        refill = (stock < 6 * rate) & (hour % 6 == 0)
        stock = np.where(refill, np.float32(SHELF), stock)
        wanted = rng.poisson(rate).astype(np.float32)
        served = np.minimum(wanted, stock)
        stock = stock - served
        sold, missed, visits = sold + served.sum(), missed + (wanted - served).sum(), visits + refill.sum()
    return sold, missed, visits


def main():
    rng = np.random.default_rng(11)
    model = PuffinvendModel(rng, WEATHER + MACHINES, WIDTH, MACHINES)
    weather = np.asarray(weather_history(rng.standard_normal((HOURS, WEATHER), np.float32)))
    sold, missed, visits = replay(model, weather, rng)
    print(f"sold {sold:.0f}, missed {missed:.0f}, {visits} refill visits")


if __name__ == "__main__":
    main()
