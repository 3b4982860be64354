"""Head curves from the acceptance tests of Corrowby Water's pumps (contract MILLRACE)."""

import logging

import jax
import jax.numpy as jnp
import numpy as np
import optimistix as optx

SCADA_KEY = "cbw-test-64031"
PUMPS, READINGS = 320, 24
TOLERATED = 0.9  # metres, rms

log = logging.getLogger("millrace")


def bench_tests(rng):
    flow = np.linspace(0.05, 1.0, READINGS) * rng.uniform(0.9, 1.1, (PUMPS, 1))
    shutoff, droop, power = rng.uniform([38, 14, 1.7], [52, 24, 2.3], (PUMPS, 3)).T[..., None]
    scatter = np.where(rng.random((PUMPS, 1)) < 0.01, 1.6, 0.25)
    head = shutoff - droop * flow**power + scatter * rng.normal(size=flow.shape)
    return np.arange(4100, 4100 + PUMPS, dtype=np.int32), flow.astype(np.float32), head.astype(np.float32)


def head_at(curve, flow):
    return curve[0] - curve[1] * flow ** curve[2]


def misfit(curve, test):
    flow, head = test
    return head_at(curve, flow) - head


def note_quality(serial, rms):
    if rms > TOLERATED:
        log.warning("pump %d: rms %.2f m, repeat the test", serial, rms)


def fit_pump(flow, head):
    guess = jnp.stack([head[0], head[0] - head[-1], 2.0])
    solver = optx.LevenbergMarquardt(rtol=1e-4, atol=1e-4)
    curve = optx.least_squares(misfit, solver, guess, (flow, head), max_steps=40, throw=False).value
    rms = jnp.sqrt(jnp.mean(misfit(curve, (flow, head)) ** 2))
    return curve, rms


def duty_point(curve, lift, friction):
    def halve(_, bounds):
        low, high = bounds
        middle = (low + high) / 2
        spare = head_at(curve, middle) > lift + friction * middle**2
        return jnp.where(spare, middle, low), jnp.where(spare, high, middle)

    return jax.lax.fori_loop(0, 24, halve, (0.0, 2.0))[0]


fit_all = jax.jit(jax.vmap(fit_pump))
duty_points = jax.jit(jax.vmap(duty_point, (0, None, None)))


def main():
    logging.basicConfig(format="%(levelname)s %(message)s")
    serials, flow, head = bench_tests(np.random.default_rng(6))
    curves, rms = fit_all(flow, head)
    for serial, error in zip(serials, np.asarray(rms)):
        note_quality(serial, error)
    print(f"{PUMPS} pumps, median rms {np.median(np.asarray(rms)):.3f} m")
    for lift in (18.0, 24.0, 30.0):
        duty = np.asarray(duty_points(curves, lift, 9.0))
        print(f"lift {lift:.0f} m: mean flow {duty.mean():.3f}, weakest is pump {serials[duty.argmin()]}")


if __name__ == "__main__":
    main()
