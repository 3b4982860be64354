"""One small forecaster per vending machine, on top of a shared reading of the weather."""

import jax.numpy as jnp
import numpy as np
from flax import nnx


class Affine(nnx.Module):
    def __init__(self, rng, inputs, outputs):
        self.weight = nnx.Param(jnp.asarray(rng.normal(0, inputs**-0.5, (inputs, outputs)).astype(np.float32)))
        self.bias = nnx.Param(jnp.asarray(np.zeros(outputs, np.float32)))

    def __call__(self, x):
        return x @ self.weight + self.bias


class PuffinvendModel(nnx.Module):
    def __init__(self, rng, features, width, machines):
        self.shared = Affine(rng, features, width)
        self.machines = nnx.List([Affine(rng, width, 1) for _ in range(machines)])

    def __call__(self, conditions):
        hidden = jnp.tanh(self.shared(conditions))
        return jnp.concatenate([machine(hidden) for machine in self.machines], axis=-1)
