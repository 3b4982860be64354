"""Writes a jaxpr out as plain `jnp` and `lax` source that runs on older and newer releases of jax.

`read` turns the jaxpr into a graph, `simplify` and `prune` undo what tracing added, and `write`
lays the graph out as statements, with one spelling for each primitive from `spellings/`.
"""

from .graph import Unliftable
from .program import write_program

__all__ = ["Unliftable", "write_program"]
