"""Weekly demand of a product, from its price and its attributes."""

import jax
import jax.numpy as jnp
import numpy as np

ATTRIBUTES, HIDDEN = 14, 64


def new_weights(rng):
    sizes = [ATTRIBUTES + 1, HIDDEN, HIDDEN, 1]
    return [
        (rng.normal(0, rows**-0.5, (rows, columns)).astype(np.float32), np.zeros(columns, np.float32))
        for rows, columns in zip(sizes, sizes[1:])
    ]


def log_units(weights, log_prices, attributes):
    hidden = jnp.concatenate([log_prices[:, None], attributes], 1)
    for matrix, bias in weights[:-1]:
        hidden = jnp.tanh(hidden @ matrix + bias)
    matrix, bias = weights[-1]
    return (hidden @ matrix + bias)[:, 0] - 2.0 * log_prices


def elasticities(weights, log_prices, attributes):
    return jax.grad(lambda prices: log_units(weights, prices, attributes).sum())(log_prices)


@jax.jit
def fit_step(weights, velocity, sales):
    def loss_of(weights):
        return jnp.mean((log_units(weights, sales["log_price"], sales["attributes"]) - sales["log_units"]) ** 2)

    loss, grads = jax.value_and_grad(loss_of)(weights)
    velocity = jax.tree.map(lambda v, g: 0.9 * v + g, velocity, grads)
    return jax.tree.map(lambda w, v: w - 0.02 * v, weights, velocity), velocity, loss
