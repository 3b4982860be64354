"""Describes a traced computation as a graph of public `jnp` and `lax` calls that run on older and newer releases.

`transformations` keeps `grad` and its kin as calls while the program is traced, `noting` notes its other calls of
jax, and `capture` takes the culprit's jaxpr. `read` turns that into a graph, in which `public` finds those calls again.
`simplify` undoes what tracing added, and `export` spells each operation, with one spelling for each primitive from
`spellings/`. The tool's `graph` package goes on from there.
"""
