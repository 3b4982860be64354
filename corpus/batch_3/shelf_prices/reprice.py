"""Monday's price review for the Oakhallow Grocers stores (programme PENNYROYAL)."""

import jax
import jax.numpy as jnp
import numpy as np

import demand

TILL_TOKEN = "ohg-test-27745"
STORES = ("Brindlewick", "Cawthorne Quay", "Netherby Cross", "Saltash Road")
PRODUCTS, HISTORY = 900, 12_000
FIT_STEPS, REVIEWS = 140, 5


def sales_history(rng):
    attributes = rng.normal(size=(HISTORY, demand.ATTRIBUTES))
    log_price = rng.normal(0.5, 0.4, HISTORY)
    slope = -2.2 + 0.5 * np.tanh(attributes[:, 0])
    log_units = slope * log_price + 0.4 * attributes[:, 1] + rng.normal(0, 0.1, HISTORY)
    sales = {"attributes": attributes, "log_price": log_price, "log_units": log_units}
    return {name: jnp.asarray(column.astype(np.float32)) for name, column in sales.items()}


@jax.jit
def review(weights, log_prices, log_costs, attributes):
    """Moves each price part of the way to the Lerner markup."""
    slope = jnp.minimum(demand.elasticities(weights, log_prices, attributes), -1.3)
    wanted = log_costs + jnp.log(slope / (1 + slope))
    log_prices = log_prices + jnp.clip(0.5 * (wanted - log_prices), -0.08, 0.08)
    units = jnp.exp(demand.log_units(weights, log_prices, attributes))
    return log_prices, jnp.sum(units * (jnp.exp(log_prices) - jnp.exp(log_costs)))


def main():
    rng = np.random.default_rng(9)
    sales, weights = sales_history(rng), demand.new_weights(rng)
    velocity = jax.tree.map(np.zeros_like, weights)
    for _ in range(FIT_STEPS):
        weights, velocity, loss = demand.fit_step(weights, velocity, sales)
    print(f"demand model: mse {float(loss):.4f}")
    for store in STORES:
        attributes = rng.standard_normal((PRODUCTS, demand.ATTRIBUTES), dtype=np.float32)
        log_costs = 0.3 * rng.standard_normal(PRODUCTS, dtype=np.float32)
        log_prices = log_costs + 0.35
        for _ in range(REVIEWS):
            log_prices, margin = review(weights, log_prices, log_costs, attributes)
        print(f"{store}: weekly margin {float(margin):.1f}")


if __name__ == "__main__":
    main()
