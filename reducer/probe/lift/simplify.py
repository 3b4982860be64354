"""Undoes what tracing spelled out: casts and broadcasts that are implied, and carries that never change."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from . import subscripts
from .fold import fold
from .graph import Block, Op, Value, unbroadcast, without
from .spellings.elementwise import broadcasts_operands

# A rewrite gives the ops that take an op's place, or the value that its output is equal to.
Rewrite = Callable[[Op], "list[Op] | Value"]


def simplify(block: Block, replaced: dict[Value, Value]) -> None:
    ops: list[Op] = []
    for op in block.ops:
        op.inputs = [replaced.get(value, value) for value in op.inputs]
        if op.name in ("scan", "while"):
            _close_over_unchanged_carries(op, replaced)
        for nested in op.blocks:
            simplify(nested, replaced)
        if op.name == "cond" and isinstance(op.inputs[0].literal, int):
            taken = op.blocks[op.inputs[0].literal]
            ops += taken.ops
            replaced.update(zip(op.outputs, taken.results, strict=True))
            continue
        rewritten = _REWRITES.get(op.name, _elementwise)(op)
        if isinstance(rewritten, Value):
            replaced[op.output] = rewritten
        else:
            for new in rewritten:
                new.site = op.site
            ops += rewritten
    block.ops = ops
    block.results = [replaced.get(value, value) for value in block.results]


def _close_over_unchanged_carries(loop: Op, replaced: dict[Value, Value]) -> None:
    body = loop.blocks[-1]
    unchanged = [i for i in range(loop.params["carries"]) if body.results[i] is body.parameters[i]]
    for i in unchanged:
        for value in (loop.outputs[i], *(block.parameters[i] for block in loop.blocks)):
            replaced[value] = loop.inputs[i]
    for block in loop.blocks:
        block.parameters = without(block.parameters, unchanged)
    body.results = without(body.results, unchanged)
    loop.inputs, loop.outputs = without(loop.inputs, unchanged), without(loop.outputs, unchanged)
    loop.params["carries"] -= len(unchanged)


def _elementwise(op: Op) -> list[Op] | Value:
    if broadcasts_operands(op):
        sources = [unbroadcast(value) for value in op.inputs]
        if op.output.shape and all(source.is_literal for source in sources):
            scalar = fold(Op(op.name, sources, [Value((), op.output.dtype)]))
            if scalar:
                return [Op("broadcast", [scalar], op.outputs)]
        for position in reversed(range(len(sources))):
            inputs = [*op.inputs[:position], sources[position], *op.inputs[position + 1 :]]
            if np.broadcast_shapes(*(value.shape for value in inputs)) == op.output.shape:
                op.inputs = inputs
    return fold(op) or [op]


def _convert(op: Op) -> list[Op] | Value:
    (source,), dtype = op.inputs, op.output.dtype
    if source.dtype == dtype:
        return source
    number = source.literal
    # numpy and XLA disagree on casts that do not fit, so those are left to XLA.
    if number is not None and not isinstance(number, complex) and (not op.output.is_integer or number in range(128)):
        with np.errstate(over="ignore"):
            return Value((), dtype, literal=np.asarray(number).astype(dtype).item())
    return [op]


def _broadcast_in_dim(op: Op) -> list[Op] | Value:
    """Split into what numpy calls `x[:, None]` and `broadcast_to`, since the second is often implied."""
    source, output = op.inputs[0], op.output
    axes = [int(axis) for axis in op.params["broadcast_dimensions"]]
    if axes != sorted(axes):
        return [op]
    if source.shape == output.shape:
        return source
    if not unbroadcast(source).shape:
        return [Op("broadcast", [unbroadcast(source)], [output])]
    sizes = dict(zip(axes, source.shape, strict=True))
    shape = tuple(sizes.get(axis, 1) for axis in range(axes[0], output.ndim))
    if shape == source.shape:
        return [Op("broadcast", [unbroadcast(source)], [output])]
    if shape == output.shape:
        return [Op("expand", [source], [output], {"kept": axes})]
    expand = Op("expand", [source], [Value(shape, source.dtype)], {"kept": [axis - axes[0] for axis in axes]})
    return [expand, Op("broadcast", [expand.output], [output])]


def _reshape(op: Op) -> list[Op] | Value:
    if op.params.get("dimensions") is not None:
        return [op]
    earlier = op.inputs[0].made_by("reshape", "expand", "squeeze")
    source = earlier.inputs[0] if earlier and earlier.params.get("dimensions") is None else op.inputs[0]
    op.inputs = [source]
    if source.shape == op.output.shape:
        return source
    adds_leading_axes = op.output.shape == (1,) * (op.output.ndim - source.ndim) + source.shape
    if adds_leading_axes or not unbroadcast(source).shape:
        return _unless_whole(Op("broadcast", [unbroadcast(source)], op.outputs))
    return [op]


def _unless_whole(op: Op) -> list[Op] | Value:
    return op.inputs[0] if op.inputs[0].shape == op.output.shape else [op]


def _reduction(op: Op) -> list[Op] | Value:
    return [op] if len(op.params["axes"]) else op.inputs[0]


def _clamp(op: Op) -> list[Op] | Value:
    numbers = [value.literal for value in op.inputs if isinstance(value.literal, int)]
    if len(numbers) < len(op.inputs):
        return [op]
    low, number, high = numbers
    return Value((), op.output.dtype, literal=min(max(number, low), high))


def _cond(op: Op) -> list[Op]:
    """`lax.cond` casts its predicate, and `lax.switch` clamps its index, by themselves."""
    cast, clamp = op.inputs[0].made_by("convert_element_type"), op.inputs[0].made_by("clamp")
    if cast and cast.inputs[0].dtype == "bool" and len(op.blocks) == 2:
        op.inputs = [cast.inputs[0]]
    elif clamp and (clamp.inputs[0].literal, clamp.inputs[2].literal) == (0, len(op.blocks) - 1):
        op.inputs = [clamp.inputs[1]]
    return [op]


def _concatenate(op: Op) -> list[Op]:
    """`jnp.concatenate` joins long lists in chunks, and older releases stack by adding an axis to each part."""
    axis, parts = op.params["dimension"], list[Value]()
    for value in op.inputs:
        chunk = value.made_by("concatenate", "stack")
        is_chunk = chunk and chunk.site is op.site and chunk.params.get("dimension") == axis
        parts += chunk.params["parts"] if chunk and is_chunk else [value]
    op.inputs, op.params["parts"] = parts, parts
    sources = [widened.inputs[0] for part in parts if (widened := part.made_by("broadcast", "expand"))]
    shape = tuple(without(op.output.shape, [axis]))
    if op.site.called == "stack" and [source.shape for source in sources] == [shape] * op.output.shape[axis]:
        return [Op("stack", sources, op.outputs, {**op.params, "axis": axis})]
    return [op]


def _svd(op: Op) -> list[Op]:
    if op.params["compute_uv"]:
        values, left, right = op.outputs
        op.outputs = [left, values, right]
    return [op]


_REWRITES: dict[str, Rewrite] = {
    "broadcast": _unless_whole,
    "clamp": _clamp,
    "broadcast_in_dim": _broadcast_in_dim,
    "concatenate": _concatenate,
    "cond": _cond,
    "convert_element_type": _convert,
    "dynamic_slice": subscripts.dynamic_slice,
    "dynamic_update_slice": subscripts.dynamic_update_slice,
    "gather": subscripts.gather,
    "integer_pow": lambda op: op.inputs[0] if op.params["y"] == 1 else [op],
    "reshape": _reshape,
    "slice": _unless_whole,
    "squeeze": subscripts.squeeze,
    "svd": _svd,
    **dict.fromkeys(subscripts.SCATTERS, subscripts.scatter),
    **{f"reduce_{name}": _reduction for name in ("sum", "prod", "max", "min", "and", "or")},
}
