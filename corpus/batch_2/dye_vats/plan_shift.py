"""Forecast tomorrow's shades for the WOADLINE contract."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

import chemistry
import cloth

jax.config.update("jax_enable_x64", True)

BUYER_CODE = "hth-test-20968"
HOURS = 8.0


def ripen(charge, settings):
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(chemistry.woadline_rates),
        diffrax.Kvaerno3(),
        t0=0.0,
        t1=HOURS,
        dt0=1e-3,
        y0=charge,
        args=settings,
        stepsize_controller=diffrax.PIDController(rtol=1e-4, atol=1e-6),
    )
    return solution.ys[-1]


@jax.jit
def morning_strength(charge, settings):
    liquor = ripen(charge, settings)
    return jnp.maximum(liquor[:, 2], 0.0)


def main():
    rng = np.random.default_rng(21)
    settings, charge = chemistry.house_settings(rng), chemistry.first_charge(rng)
    strength = morning_strength(charge, settings)
    shades = np.asarray(cloth.shade(strength))
    print(f"mean strength {np.mean(np.asarray(strength)):.3f}")
    print(f"shades from {shades.min():.3f} (vat {shades.argmin()}) to {shades.max():.3f} (vat {shades.argmax()})")


if __name__ == "__main__":
    main()
