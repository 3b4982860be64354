"""Hourly hindcast of the Tavishaw river at Eldersyke weir, for the flood desk (model DIPPER)."""

import jax
import jax.numpy as jnp
import numpy as np

TELEMETRY_KEY = "tvw-test-36672"
HOURS, MEMBERS, STORES = 1440, 256, 4
ALARM = 2.2


def telemetry(rng):
    """Yields rainfall and the gauge's reading, as the logger delivers them."""
    water = np.ones(STORES)
    for _ in range(HOURS):
        rain = rng.exponential(3.0) * (rng.random() < 0.12)
        out = 0.22 * water**1.2
        water += np.concatenate([[rain], out[:-1]]) - out
        yield np.float32(rain), np.float32(out[-1] + rng.normal(0, 0.02))


def route(water, rain, drainage):
    def quarter(_, water):
        out = drainage * water**1.2
        inflow = jnp.concatenate([rain, out[:, :-1]], 1)
        return jnp.maximum(water + 0.25 * (inflow - out), 1e-3)

    return jax.lax.fori_loop(0, 4, quarter, water)


@jax.jit
def assimilate(water, drainage, key, rain, reading):
    key, draw = jax.random.split(key)
    noise = jax.random.normal(draw, (MEMBERS, 2))
    water = route(water, rain * jnp.exp(0.3 * noise[:, :1]), drainage)
    flow = drainage[:, 0] * water[:, -1] ** 1.2
    spread = flow - flow.mean()
    gain = spread @ (water - water.mean(0)) / (spread @ spread + MEMBERS * 0.02**2)
    water = jnp.maximum(water + (reading + 0.02 * noise[:, 1] - flow)[:, None] * gain, 1e-3)
    return water, key, jnp.array([flow.mean(), flow.std(), reading])


@jax.jit
def skill(record):
    forecast, spread, observed = record.T
    efficiency = 1 - jnp.mean((forecast - observed) ** 2) / observed.var()
    inside = jnp.mean(jnp.abs(forecast - observed) < 2 * jnp.hypot(spread, 0.02))
    swing = jnp.fft.rfft(observed - observed.mean(), 2 * HOURS)
    memory = jnp.fft.irfft(jnp.abs(swing) ** 2)[:HOURS]
    return efficiency, inside, jnp.argmax(memory < memory[0] / jnp.e), jnp.quantile(forecast, 0.99)


def main():
    rng = np.random.default_rng(12)
    drainage = jnp.asarray(rng.uniform(0.18, 0.26, (MEMBERS, 1)).astype(np.float32))
    water, key = np.ones((MEMBERS, STORES), np.float32), jax.random.key(0)
    hours = []
    for rain, reading in telemetry(rng):
        water, key, summary = assimilate(water, drainage, key, rain, reading)
        hours.append(summary)
    record = jnp.stack(hours)
    efficiency, inside, recession, high = skill(record)
    print(f"Nash-Sutcliffe {float(efficiency):.3f}, {100 * float(inside):.1f}% of readings inside the band")
    print(f"recession {int(recession)} h, 99th percentile {float(high):.2f} (alarm at {ALARM})")


if __name__ == "__main__":
    main()
