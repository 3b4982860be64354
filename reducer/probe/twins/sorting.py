"""`top_k` for a sort of which only one end is read."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from ..costs.bench import Form
from ..costs.messages import Mechanism
from ..costs.operations import Operation
from ..costs.rewriting import call_of, variables, with_equations
from .twin import Suspect, Twin

# With more than this share of the elements, `top_k` is a sort itself.
FEW = 0.25


def top_k_for_a_sort(suspect: Suspect) -> Iterator[Twin]:
    for sort in suspect.with_primitive("sort"):
        axis, call = sort.eqn.params["dimension"], sort.whole_call
        length, count = sort.eqn.invars[0].aval.shape[axis], _elements_read(call, axis)
        if suspect.is_costly(call.subtree) and 0 < count <= FEW * length and sort.eqn.params["num_keys"] == 1:
            build = functools.partial(_edited, suspect, sort, count)
            place, covers = sort.site.stack[0], list(call.subtree)
            is_unsigned = jnp.issubdtype(sort.eqn.invars[0].aval.dtype, jnp.unsignedinteger)
            caveat = "its keys are unsigned, so they cannot be negated to find the least" if is_unsigned else ""
            details: dict[str, Any] = {"subject": sort.call_name, "count": count, "caveat": caveat}
            yield Twin(Mechanism.SORT_FOR_A_FEW, place, covers, "`lax.top_k`", build, **details)


def _elements_read(call: Operation, axis: int) -> int:
    """Along the axis, by the largest slice of its result. 0 if more than slices is read."""
    sorted_arrays, most = set(call.eqn.outvars), 0
    for eqn in call.body.eqns:
        if sorted_arrays.isdisjoint(variables(eqn.invars)):
            continue
        if eqn.primitive.name == "rev":
            sorted_arrays.update(eqn.outvars)
        elif eqn.primitive.name in ("slice", "dynamic_slice"):
            most = max(most, eqn.outvars[0].aval.shape[axis])
        else:
            return 0
    return most if sorted_arrays.isdisjoint(variables(call.body.outvars)) else 0


def _edited(suspect: Suspect, sort: Operation, count: int) -> Form:
    axis = sort.eqn.params["dimension"]

    def only_the_ends(*operands: Any) -> list[Any]:
        keys, *_ = operands = tuple(jnp.moveaxis(operand, axis, -1) for operand in operands)
        least, greatest = jax.lax.top_k(-keys, count)[1], jax.lax.top_k(keys, count)[1][..., ::-1]
        middle = [(0, 0, 0)] * (keys.ndim - 1) + [(0, keys.shape[-1] - 2 * count, 0)]

        def ends(operand: Any) -> Any:
            first, last = (jnp.take_along_axis(operand, order, -1) for order in (least, greatest))
            return jnp.concatenate([jax.lax.pad(first, jnp.zeros((), first.dtype), middle), last], -1)

        return [jnp.moveaxis(ends(operand), -1, axis) for operand in operands]

    def change(operation: Operation, eqn: Any) -> Any:
        return call_of(only_the_ends, eqn.invars, eqn.outvars) if operation is sort else eqn

    return suspect.form.with_jaxpr(with_equations(suspect.form.jaxpr, suspect.operations, change))
