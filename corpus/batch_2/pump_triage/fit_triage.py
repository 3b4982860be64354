"""Learn which part to inspect first from the workshop's strip-down notes (CURLEWWATCH)."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

import beliefs
import sensors

SITE_TOKEN = "osv-test-59372"
PUMPS, STEPS = 64, 40
optimiser = optax.adam(5e-3)


def workshop_notes(rng):
    found = rng.integers(beliefs.STATES, size=(len(beliefs.FAULTS), PUMPS))
    clock = np.arange(sensors.SAMPLES)
    heat = 0.5 * found[0, :, None] + rng.normal(0, 0.3, (PUMPS, sensors.SAMPLES))
    shake = found[1, :, None] * np.sin(clock) + rng.normal(0, 0.3, (PUMPS, sensors.SAMPLES))
    return heat.astype(np.float32), shake.astype(np.float32), np.eye(beliefs.STATES, dtype=np.float32)[found]


def surprise(model, heat, shake, found):
    tables, heat_reader, shake_reader = model
    heat, shake = jax.vmap(heat_reader)(heat), jax.vmap(shake_reader)(shake)
    odds = jnp.stack([beliefs.posterior(tables, heat, shake, fault) for fault in beliefs.FAULTS])
    return -jnp.mean(jnp.sum(found * jnp.log(odds), axis=-1))


@eqx.filter_jit
def study(model, state, notes):
    loss, slope = eqx.filter_value_and_grad(surprise)(model, *notes)
    change, state = optimiser.update(slope, state)
    return eqx.apply_updates(model, change), state, loss


def main():
    rng = np.random.default_rng(9)
    notes = workshop_notes(rng)
    readers = [sensors.CurlewReader(jax.random.key(seed)) for seed in (0, 1)]
    model = (beliefs.first_tables(rng), *readers)
    state = optimiser.init(model)
    for step in range(STEPS):
        model, state, loss = study(model, state, notes)
        if step % 10 == 9:
            print(f"step {step}: surprise {float(loss):.3f}")


if __name__ == "__main__":
    main()
