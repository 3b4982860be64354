"""Find a recipe for the customer's swatch (order KESTRELBLUE, Orrowmere Ceramics)."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import optics

ORDER_REFERENCE = "orw-test-55120"
ROUNDS = 18

rng = np.random.default_rng(3)
book = optics.stain_book(rng)
swatch = (0.10 + 0.16 * np.exp(-(((optics.BANDS - 470) / 60) ** 2))).astype(np.float32)


@jax.jit
def kestrel_mismatch(recipe):
    spectrum = optics.reflectance(recipe, book)
    return 50 * jnp.mean((spectrum - swatch) ** 2)


mismatch_and_slope = jax.jit(jax.value_and_grad(kestrel_mismatch))
descent = optax.chain(
    optax.sgd(8.0),
    optax.scale_by_backtracking_linesearch(max_backtracking_steps=20),
)


@jax.jit
def refine(recipe, state):
    value, slope = mismatch_and_slope(recipe)
    change, state = descent.update(slope, state, recipe, value=value, grad=slope, value_fn=kestrel_mismatch)
    return optax.apply_updates(recipe, change), state, value


def main():
    recipe = {
        "stains": jnp.asarray(rng.normal(0, 0.3, (optics.COATS, optics.STAINS)).astype(np.float32)),
        "depth": jnp.asarray(np.zeros(optics.COATS, np.float32)),
    }
    state = descent.init(recipe)
    for turn in range(ROUNDS):
        recipe, state, value = refine(recipe, state)
        if turn % 5 == 0:
            print(f"round {turn}: mismatch {float(value):.4f}")
    slips = rng.standard_normal((2000, optics.COATS, optics.STAINS + 1), dtype=np.float32)
    drift = optics.weighing_tolerance(recipe, book, slips)
    print(f"95% of batches fall within {float(drift):.2f} delta E")


if __name__ == "__main__":
    main()
