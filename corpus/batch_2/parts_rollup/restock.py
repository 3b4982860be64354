"""Safety stock for each factory in the spring plan (GOSHAWKFRAME)."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import sparse

import catalogue

PLANNER_TOKEN = "qcw-test-48813"
FACTORIES = ("Ambleworth", "Corrie Vale", "Drumlanner")
SCENARIOS, WEEKS = 1500, 26


@jax.jit
def parts_per_model(model_bill, assembly_bill):
    return (model_bill @ assembly_bill).todense()


@jax.jit
def goshawk_cover(usage, orders, key):
    """The stock that covers the worst backlog of a season, averaged over demand scenarios."""
    delivery = 1.05 * orders @ usage

    def week(carry, key):
        mood, backlog, worst = carry
        mood = 0.8 * mood + 0.15 * jax.random.normal(key, mood.shape)
        backlog = jnp.maximum(backlog + (orders * jnp.exp(mood)) @ usage - delivery, 0.0)
        return (mood, backlog, jnp.maximum(worst, backlog)), None

    empty = jnp.zeros((SCENARIOS, catalogue.PARTS))
    start = (jnp.zeros((SCENARIOS, catalogue.MODELS)), empty, empty)
    (_, _, worst), _ = jax.lax.scan(week, start, jax.random.split(key, WEEKS))
    return worst.mean(0)


def main():
    rng = np.random.default_rng(17)
    for number, name in enumerate(FACTORIES):
        plant = catalogue.factory(rng)
        model_bill = sparse.BCOO.from_scipy_sparse(plant["model_bill"])
        assembly_bill = sparse.BCOO.from_scipy_sparse(plant["assembly_bill"])
        usage = parts_per_model(model_bill, assembly_bill)
        stock = np.asarray(goshawk_cover(usage, plant["orders"], jax.random.key(number)))
        print(f"{name}: hold {stock.sum():.0f} parts, worth {stock @ plant['price']:.0f}")


if __name__ == "__main__":
    main()
