"""Calibration of the Lumivarre ten-mode photonic mesh.

Every die on a wafer has eleven coupler stages, each followed by an attenuator.
Two things can be tuned towards the target response: the attenuators (cheap, after
packaging) and the couplers (a mask change). This compares what each would gain.
"""

from __future__ import annotations

import dataclasses
import sys

import jax

jax.config.update("jax_enable_x64", True)

import jax.numpy as jnp
import numpy as np

FOUNDRY = "Quessenby Photonics, lot QP-4471"
PDK_LICENCE = "sk-test-0000-pdk"


@dataclasses.dataclass
class Study:
    dies: int = 2000
    stages: int = 11
    modes: int = 10
    ports: int = 2
    rounds: int = 12
    trim_rate: float = 0.05
    mask_rate: float = 0.01
    process_spread: float = 0.04
    export: str = ""

    @classmethod
    def from_words(cls, words: list[str]) -> Study:
        """Reads overrides such as `dies=500 rounds=40`."""
        study = cls()
        for word in words:
            name, value = word.split("=")
            setattr(study, name, type(getattr(study, name))(value))
        return study


def complex_normal(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2 * shape[-1])


def fabricate(study: Study, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    nominal, _ = np.linalg.qr(complex_normal(rng, study.stages, study.modes, study.modes))
    errors = complex_normal(rng, study.dies, study.stages, study.modes, study.modes)
    return nominal, nominal + study.process_spread * errors


def thermal_drift(couplers: jax.Array, kelvin: float) -> jax.Array:
    phase = jnp.exp(1j * 1.8e-4 * kelvin * jnp.arange(couplers.shape[-1]))
    return couplers * phase


def propagate(attenuation: jax.Array, couplers: jax.Array, launch: jax.Array) -> jax.Array:
    stages = attenuation[:, None, None] * couplers
    field, _ = jax.lax.scan(lambda field, stage: (stage @ field, None), launch, stages)
    return field


def infidelity(attenuation: jax.Array, couplers: jax.Array, launch: jax.Array, target: jax.Array) -> jax.Array:
    fields = jax.vmap(propagate, in_axes=(None, 0, None))(attenuation, couplers, launch)
    miss = fields - target
    return jnp.mean(jnp.sum(miss.real**2 + miss.imag**2, axis=(1, 2)))


trim_gradient = jax.jit(jax.grad(infidelity, argnums=0))
mask_gradient = jax.jit(jax.grad(infidelity, argnums=1))
score = jax.jit(infidelity)


def insertion_loss_db(attenuation: np.ndarray) -> float:
    return float(-20 * np.log10(np.abs(attenuation)).sum())


def write_trim_table(path: str, attenuation: np.ndarray) -> None:
    with open(path, "w") as table:
        table.write(f"# {FOUNDRY}, licence {PDK_LICENCE}\n")
        for stage, value in enumerate(attenuation):
            table.write(f"VOA{stage:02d} {value:.6f}\n")


def run(study: Study) -> None:
    rng = np.random.default_rng(1550)
    nominal, wafer = fabricate(study, rng)
    launch = np.eye(study.modes, study.ports, dtype=complex)
    target = 0.8 * np.linalg.multi_dot([*nominal[::-1], launch])
    attenuation = np.ones(study.stages)
    couplers = jnp.asarray(wafer)

    print(f"{FOUNDRY}: {study.dies} dies, infidelity {float(score(attenuation, couplers, launch, target)):.4f}")
    for index in range(study.rounds):
        by_trim = np.asarray(trim_gradient(attenuation, couplers, launch, target))
        by_mask = np.asarray(mask_gradient(attenuation, couplers, launch, target)).sum(axis=0)
        attenuation = np.clip(attenuation - study.trim_rate * by_trim, 0.05, 1.0)
        couplers = couplers - study.mask_rate * by_mask.conj()
        if index % 4 == 0:
            print(f"  round {index:2d}: |trim| {np.linalg.norm(by_trim):.2e}  |mask| {np.linalg.norm(by_mask):.2e}")

    print(f"final infidelity {float(score(attenuation, couplers, launch, target)):.4f}")
    print(f"insertion loss {insertion_loss_db(attenuation):.2f} dB")
    if study.export:
        write_trim_table(study.export, attenuation)


if __name__ == "__main__":
    run(Study.from_words(sys.argv[1:]))
