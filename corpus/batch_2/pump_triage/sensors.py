"""Turns a raw sensor trace into evidence for three states."""

import equinox as eqx
import jax
import jax.numpy as jnp

SAMPLES, HIDDEN = 32, 16


class CurlewReader(eqx.Module):
    cell: eqx.nn.GRUCell
    norm: eqx.nn.LayerNorm
    head: eqx.nn.Linear

    def __init__(self, key):
        first, second = jax.random.split(key)
        self.cell = eqx.nn.GRUCell(1, HIDDEN, key=first)
        self.norm = eqx.nn.LayerNorm(HIDDEN)
        self.head = eqx.nn.Linear(HIDDEN, 3, key=second)

    def __call__(self, trace):
        memory, _ = jax.lax.scan(lambda memory, x: (self.cell(x, memory), None), jnp.zeros(HIDDEN), trace[:, None])
        return jax.nn.softmax(self.head(self.norm(memory)))
