"""A nested list of the size that the program had, given to the same function of `jax.numpy`."""

import math
from collections.abc import Iterator

from reducer.findings.finding import Finding
from reducer.program.evidence import Evidence
from reducer.program.values import Value

SCALARS = {"f": "1.0", "i": "1", "b": "True"}


def converted_lists(finding: Finding, evidence: Evidence) -> Iterator[str]:
    """Of the program's calls of that function, the one that was given most elements in all."""
    conversions = [
        (value, evidence.times_evaluated(call.positional[0]))
        for call in evidence.program.tree.find("Call")
        if call.callee == f"jax.numpy.{finding.subject}" and call.positional
        for value in evidence.values(call.positional[0])
        if _lengths(value)
    ]
    if not conversions:
        return
    value, rounds = max(conversions, key=lambda conversion: math.prod(_lengths(conversion[0])) * conversion[1])
    if spelled := _spelled(value):
        call = f"jnp.{finding.subject}(xs)"
        calls = f"for _ in range({rounds}):\n    {call}" if rounds > 1 else call
        yield f"import jax.numpy as jnp\nxs = {spelled}\n{calls}"


def _lengths(value: Value) -> list[int]:
    """Of each level of the nesting. Empty if it is no list."""
    return [value.length, *_lengths(value.parts[0])] if value.kind in ("list", "tuple") and value.parts else []


def _spelled(value: Value) -> str | None:
    """Nothing of its numbers is kept but their kind."""
    if _lengths(value):
        item = _spelled(value.parts[0])
        return item and f"[{item}] * {value.length}"
    if value.kind == "array":
        return f"{'np' if value.home == 'numpy' else 'jnp'}.ones({value.shape_source})"
    return SCALARS.get(value.family)
