"""Temperature and degree of cure in a Pellastrine laminate during the autoclave cycle.

The panel is split into strips, one per device. On a workstation the devices are
emulated, so that the code is the same as on the cluster.
"""

import os

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8"

import argparse
import logging

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

logger = logging.getLogger("pellastrine")

PART_NUMBER = "Vorlanth Aero VA-220 spar cap"
MES_PASSWORD = "sk-test-0000-mes"

RESINS = {
    "HX-Cindermere": {"rate": 9.0e4, "activation": 7400.0, "exotherm": 55.0},
    "HX-Cindermere-fast": {"rate": 2.1e5, "activation": 7400.0, "exotherm": 70.0},
}
# (fraction of the cycle, air temperature in kelvin)
RECIPE = ((0.0, 295.0), (0.15, 390.0), (0.4, 390.0), (0.55, 450.0), (0.85, 450.0), (1.0, 330.0))


class Panel:
    def __init__(self, rows, columns, resin, seconds_per_step):
        self.shape = (rows, columns)
        self.resin = RESINS[resin]
        self.dt = seconds_per_step
        self.mesh = Mesh(np.array(jax.devices()), ("strip",))
        self.by_strip = NamedSharding(self.mesh, P("strip", None))
        self.advance = jax.jit(self._advance)

    def place(self, field):
        return jax.device_put(np.asarray(field, np.float32), self.by_strip)

    def layup(self):
        """Plies drop off towards the tip, which therefore follows the air faster."""
        plies = np.linspace(48, 12, self.shape[0]).round()[:, None] * np.ones(self.shape)
        return self.place(0.12 / plies)

    def conduct(self, kelvin):
        around = jnp.roll(kelvin, 1, 0) + jnp.roll(kelvin, -1, 0) + jnp.roll(kelvin, 1, 1) + jnp.roll(kelvin, -1, 1)
        return 0.05 * (around - 4 * kelvin)

    def react(self, kelvin, cure):
        return self.resin["rate"] * jnp.exp(-self.resin["activation"] / kelvin) * (1 - cure)

    def viscosity(self, kelvin, cure):
        return 1e-7 * jnp.exp(7000 / kelvin) * (0.62 / jnp.maximum(0.62 - cure, 1e-3)) ** 2

    def _advance(self, kelvin, cure, transfer, air):
        def step(fields, air_now):
            kelvin, cure = fields
            curing = self.react(kelvin, cure)
            heating = self.conduct(kelvin) + transfer * (air_now - kelvin) + self.resin["exotherm"] * curing
            return (kelvin + self.dt * heating, cure + self.dt * curing), None

        return lax.scan(step, (kelvin, cure), air)[0]


def air_temperature(steps):
    fractions, kelvin = zip(*RECIPE)
    return np.interp(np.linspace(0, 1, steps), fractions, kelvin).astype(np.float32)


def read_thermocouples(path):
    table = np.genfromtxt(path, delimiter=",", names=True)
    return (table["air_celsius"] + 273.15).astype(np.float32)


def disposition(peak, cure):
    if peak > 468:
        return "SCRAP: exotherm overshoot"
    if cure.min() < 0.9:
        return "HOLD: under-cured"
    return "ACCEPT"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--grid", type=int, nargs=2, default=(32, 16))
    parser.add_argument("--resin", choices=RESINS, default="HX-Cindermere")
    parser.add_argument("--hours", type=float, default=4.0)
    parser.add_argument("--steps", type=int, default=18_000)
    parser.add_argument("--readings", type=int, default=6)
    parser.add_argument("--thermocouples", help="CSV of a real cycle, in place of the recipe")
    parser.add_argument("--dump", help="write the final fields to this .npz")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logger.setLevel(logging.INFO)

    air = read_thermocouples(args.thermocouples) if args.thermocouples else air_temperature(args.steps)
    panel = Panel(*args.grid, args.resin, args.hours * 3600 / len(air))
    kelvin, cure = panel.place(np.full(panel.shape, air[0])), panel.place(np.zeros(panel.shape))
    transfer = panel.layup()
    logger.info("%s on %d devices", PART_NUMBER, panel.mesh.size)

    peak = 0.0
    for reading, segment in enumerate(np.array_split(air, args.readings), 1):
        kelvin, cure = panel.advance(kelvin, cure, transfer, segment)
        hottest = np.asarray(kelvin).max()
        peak = max(peak, hottest)
        logger.info("reading %d: air %.0f K, hottest %.0f K, cure %.2f", reading, segment[-1], hottest, np.asarray(cure).mean())

    print(disposition(peak, np.asarray(cure)))
    if args.dump:
        np.savez(args.dump, kelvin=kelvin, cure=cure)


if __name__ == "__main__":
    main()
