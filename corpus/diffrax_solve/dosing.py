"""Steady-state exposure to velorastat (TRX-4108) under the candidate regimens.

Two-compartment kinetics with saturable clearance and a circadian effect marker.
The step is fixed, and small, because the validation plan forbids adaptive solvers.

    python dosing.py --days 28 --regimens bid_50 qd_100
"""

import argparse
from typing import NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

SPONSOR = "Tarrowmere Therapeutics"
PROTOCOL = "TRX-4108-102"
EDC_TOKEN = "sk-test-0000-edc"
THERAPEUTIC_WINDOW = (0.4, 3.5)  # mg/L


class Regimen(NamedTuple):
    milligrams: float
    every_hours: float


REGIMENS = {"qd_100": Regimen(100.0, 24.0), "bid_50": Regimen(50.0, 12.0), "tid_40": Regimen(40.0, 8.0)}


class Patient(eqx.Module):
    volume: jax.Array
    max_clearance: jax.Array
    michaelis: jax.Array
    exchange: jax.Array
    marker_turnover: jax.Array

    def __init__(self, kilograms, renal_function=1.0):
        size = kilograms / 70
        self.volume = jnp.asarray(32.0 * size)
        self.max_clearance = jnp.asarray(14.0 * size**0.75 * renal_function)
        self.michaelis = jnp.asarray(2.8)
        self.exchange = jnp.asarray(0.21)
        self.marker_turnover = jnp.asarray(0.09)

    def __call__(self, hour, amounts, regimen):
        central, peripheral, marker = amounts
        plasma = central / self.volume
        since_dose = hour % regimen.every_hours
        absorbed = regimen.milligrams * 1.44 * since_dose * jnp.exp(-1.2 * since_dose)
        cleared = self.max_clearance * plasma / (self.michaelis + plasma)
        shifted = self.exchange * (central - 0.6 * peripheral)
        synthesis = (1 + 0.2 * jnp.cos(2 * jnp.pi * hour / 24)) / (1 + plasma / 1.1)
        return absorbed - cleared - shifted, shifted, self.marker_turnover * (synthesis - marker)


@eqx.filter_jit
def exposure(patient, regimen, days, step_hours, validated=True):
    end = 24.0 * days
    if validated:
        solver, controller = diffrax.Heun(), diffrax.ConstantStepSize()
    else:
        solver, controller = diffrax.Tsit5(), diffrax.PIDController(rtol=1e-5, atol=1e-7)
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(patient),
        solver,
        t0=0.0,
        t1=end,
        dt0=step_hours,
        y0=(0.0, 0.0, 1.0),
        args=regimen,
        saveat=diffrax.SaveAt(ts=jnp.linspace(end - 24, end, 97)),
        stepsize_controller=controller,
        max_steps=None,
    )
    central, _, marker = solution.ys
    return central / patient.volume, marker, solution.stats["num_steps"]


def creatinine_clearance(age, kilograms, serum, female):
    return (140 - age) * kilograms / (72 * serum) * (0.85 if female else 1.0)


def endpoints(plasma, marker):
    low, high = THERAPEUTIC_WINDOW
    return {
        "Cmax": plasma.max(),
        "Ctrough": plasma.min(),
        "AUC24": 0.125 * (plasma[1:] + plasma[:-1]).sum(),
        "in window": np.mean((plasma > low) & (plasma < high)),
        "suppression": 1 - marker.mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--regimens", nargs="+", choices=REGIMENS, default=list(REGIMENS))
    parser.add_argument("--days", type=int, default=21)
    parser.add_argument("--step-hours", type=float, default=2**-9)
    parser.add_argument("--weight", type=float, default=78.0)
    parser.add_argument("--serum-creatinine", type=float, help="scale clearance for renal impairment")
    parser.add_argument("--exploratory", action="store_true", help="adaptive steps; not for submission")
    args = parser.parse_args()

    renal = 1.0
    if args.serum_creatinine:
        renal = min(1.0, creatinine_clearance(55, args.weight, args.serum_creatinine, False) / 100)
    patient = Patient(args.weight, renal)

    print(f"{SPONSOR}, protocol {PROTOCOL}, day {args.days}")
    table = {}
    for name in args.regimens:
        regimen = jax.tree.map(jnp.asarray, REGIMENS[name])
        plasma, marker, steps = exposure(patient, regimen, args.days, args.step_hours, not args.exploratory)
        table[name] = endpoints(np.asarray(plasma), np.asarray(marker))
        print(f"{name:7s} {int(steps)} steps  " + "  ".join(f"{key} {value:.2f}" for key, value in table[name].items()))
    print("recommended:", max(table, key=lambda name: (table[name]["in window"], table[name]["suppression"])))


if __name__ == "__main__":
    main()
