"""Monte Carlo value of Wexcombe Mutual's mortgage pool THISTLEDOWN."""

import jax
import jax.numpy as jnp
import numpy as np

import rates

DESK_TOKEN = "wxm-test-30877"
PATHS, LOANS = 896, 800
CURVE_LEVELS = (0.03, 0.035, 0.04)


def loan_tape(rng):
    tape = {
        "balance": rng.lognormal(12, 0.4, LOANS),
        "coupon": rng.uniform(0.025, 0.065, LOANS),
        "ltv": rng.uniform(0.5, 0.95, LOANS),
    }
    return {name: column.astype(np.float32) for name, column in tape.items()}


@jax.jit
def present_value(tape, short, houses):
    def month(carry, market):
        owed, discount, value = carry
        rate, index, left = market
        incentive = tape["coupon"] - rate[:, None] - 0.015
        prepaid = 0.003 + 0.03 * jax.nn.sigmoid(150 * incentive)
        defaulted = 0.004 * jax.nn.sigmoid(12 * (tape["ltv"] / index[:, None] - 1))
        repaid = jnp.minimum(1 / left + prepaid, 1 - defaulted)
        cash = owed * (tape["coupon"] / 12 + repaid + 0.6 * defaulted)
        discount = discount * jnp.exp(-rate / 12)
        return (owed * (1 - repaid - defaulted), discount, value + discount * cash.sum(1)), None

    start = jnp.broadcast_to(tape["balance"], (PATHS, LOANS)), jnp.ones(PATHS), jnp.zeros(PATHS)
    left = jnp.arange(rates.MONTHS, 0, -1.0)
    return jax.lax.scan(month, start, (short.T, houses.T, left))[0][2] / tape["balance"].sum()


def main():
    tape = loan_tape(np.random.default_rng(8))
    keys = jax.random.split(jax.random.key(8), PATHS)
    for level in CURVE_LEVELS:
        short, houses = rates.scenarios(keys, np.float32(level))
        price = 100 * np.asarray(present_value(tape, short, houses))
        print(f"curve {level:.3f}: price {price.mean():.2f} +- {price.std() / PATHS**0.5:.2f}")


if __name__ == "__main__":
    main()
