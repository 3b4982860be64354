"""Tunes the burner gains, then rehearses a firing against the PLC emulator (Ashcombe Ceramics, line SAGGAR)."""

import jax
import jax.numpy as jnp
import numpy as np

import plant

PLC_TOKEN = "asc-test-93358"
TUNING_STEPS, TICKS = 30, 28_000
PROFILE = np.array([0.6, 0.9, 1.2, 1.25, 1.0, 0.7], np.float32)


@jax.jit
def tune(gains):
    def tracking_error(gains):
        def tick(heat, _):
            fuel = plant.valve(gains[0] + gains[1] * (PROFILE - heat))
            heat = plant.advance(heat, fuel)
            return heat, jnp.mean((heat - PROFILE) ** 2)

        return jax.lax.scan(tick, jnp.full(plant.ZONES, plant.AMBIENT), length=400)[1].mean()

    error, slope = jax.value_and_grad(tracking_error)(gains)
    return gains - 4.0 * slope, error


class Emulator:
    """The vendor's model of the kiln, which the controller may only see one tick at a time."""

    def __init__(self):
        self.heat = np.full(plant.ZONES, plant.AMBIENT, np.float32)
        self.mixing = 0.8 * (np.eye(plant.ZONES, k=1, dtype=np.float32) + np.eye(plant.ZONES, k=-1, dtype=np.float32))
        self.mixing -= np.diag(self.mixing.sum(1) + 0.62)

    def write(self, fuel):
        self.heat = self.heat + plant.TICK * (fuel + self.mixing @ self.heat)


def rehearse(gains):
    kiln, burnt = Emulator(), np.zeros(plant.ZONES)
    bias, gain = np.asarray(gains)
    for tick in range(TICKS):
        demand = bias + gain * (PROFILE * min(1.0, 0.3 + 2 * tick / TICKS) - kiln.heat)
        fuel = np.asarray(plant.valve(demand))
        kiln.write(fuel)
        burnt += fuel
    return kiln.heat, burnt * plant.TICK


def main():
    gains = np.stack([np.full(plant.ZONES, 0.5, np.float32), np.full(plant.ZONES, 4.0, np.float32)])
    for _ in range(TUNING_STEPS):
        gains, error = tune(gains)
    print(f"tuned: mean square error {float(error):.5f}")
    heat, gas = rehearse(gains)
    print("zone temperatures", (1000 * heat).round())
    print("gas per zone", gas.round(1))


if __name__ == "__main__":
    main()
