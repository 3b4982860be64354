"""Heat dose to oyster larvae near Varrick Power's outfall (consent review SANDERLING)."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

import tide

PERMIT = "vrk-test-72619"
HOURS, READINGS, COHORTS = 48.0, 49, 16_000


@jax.jit
def plume(source, hours):
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(tide.warming),
        diffrax.Tsit5(),
        t0=0.0,
        t1=HOURS,
        dt0=0.05,
        y0=jnp.zeros_like(source),
        args=source,
        saveat=diffrax.SaveAt(dense=True),
        stepsize_controller=diffrax.PIDController(rtol=1e-4, atol=1e-5),
        max_steps=16384,
    )
    return jax.vmap(solution.evaluate)(hours)


def larval_whereabouts(rng):
    """For each cohort, the share of its time spent in each cell."""
    share = rng.random((COHORTS, tide.ALONG * tide.ACROSS), dtype=np.float32)
    share **= 6
    share /= share.sum(1, keepdims=True)
    return jnp.asarray(share)


@jax.jit
def sanderling_dose(whereabouts, excess):
    stress = jnp.maximum(excess - 0.5, 0.0).reshape(READINGS, -1)
    hourly = whereabouts @ stress.T
    return hourly.sum(1), hourly.max(1)


def main():
    whereabouts = larval_whereabouts(np.random.default_rng(14))
    excess = plume(tide.outfall(), np.linspace(0, HOURS, READINGS, dtype=np.float32))
    dose, peak = jax.device_get(sanderling_dose(whereabouts, excess))
    print(f"warmest water {np.asarray(excess).max():.2f} K above ambient")
    print(f"median dose {np.median(dose):.2f} K h, worst hour {peak.max():.3f} K")


if __name__ == "__main__":
    main()
