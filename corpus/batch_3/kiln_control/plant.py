"""Heat balance of a six-zone tunnel kiln. Temperatures are in thousands of kelvin."""

import jax
import jax.numpy as jnp

ZONES, AMBIENT, TICK = 6, 0.3, 0.02


def loss_to_shell(heat):
    return 0.35 * (heat**4 - AMBIENT**4) + 0.2 * (heat - AMBIENT)


def exchange(heat):
    edged = jnp.pad(heat, 1, mode="edge")
    return 0.8 * (edged[2:] + edged[:-2] - 2 * heat)


def advance(heat, fuel):
    return heat + TICK * (fuel - loss_to_shell(heat) + exchange(heat))


@jax.custom_jvp
@jax.jit
def valve(demand):
    """The gas valves have 64 positions."""
    return jnp.round(jnp.clip(demand, 0.0, 2.0) * 31.5) / 31.5


@valve.defjvp
def valve_slope(primals, tangents):
    (demand,), (change,) = primals, tangents
    return valve(demand), jnp.where((demand > 0) & (demand < 2), change, 0.1 * change)
