"""Fault network of Ostravane's slurry pumps.

b bearing, s seal, i impeller, c cavitation, l lubricant, m misalignment, t temperature, v vibration; n runs over pumps.
"""

import jax
import jax.numpy as jnp
import numpy as np

STATES = 3
FAMILIES = ("lm", "blm", "sbm", "ic", "cs", "tbl", "vbi")
FAULTS = "bi"


def first_tables(rng):
    return [rng.normal(0, 0.5, (STATES,) * len(family)).astype(np.float32) for family in FAMILIES]


def posterior(tables, heat, shake, fault):
    factors = [jax.nn.softplus(table) for table in tables]
    formula = ",".join(FAMILIES) + f",nt,nv->n{fault}"
    weight = jnp.einsum(formula, *factors, heat, shake)
    return weight / weight.sum(-1, keepdims=True)
