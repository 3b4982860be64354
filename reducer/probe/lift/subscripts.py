"""Recognises the slices, gathers and scatters that were written as `x[i]` and `x.at[i]`.

They become `getitem` and `setitem` ops. Their `subscript` has a Python slice for each axis that is
sliced, and None for each axis that takes the next of the op's trailing inputs as its index.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .graph import Block, Op, Value, unbroadcast, without

SCATTERS = {
    "scatter": "set",
    "scatter-add": "add",
    "scatter-sub": "subtract",
    "scatter-mul": "multiply",
    "scatter-min": "min",
    "scatter-max": "max",
}


def _before_wrapping(index: Value, size: int) -> Value | None:
    """The `i` of `where(i < 0, i + size, i)`, which indexing adds by itself."""
    if cast := index.made_by("convert_element_type"):
        index = cast.inputs[0]
    select = index.made_by("select_n")
    if not select or len(select.inputs) != 3:
        return None
    test, original, shifted = select.inputs[0].made_by("lt"), select.inputs[1], select.inputs[2].made_by("add")
    if not test or not shifted or original.shape != index.shape or not original.is_integer:
        return None
    same = test.inputs[0] is original and shifted.inputs[0] is original
    return original if same and test.inputs[1].literal == 0 and shifted.inputs[1].literal == size else None


def _unwrapped(starts: Sequence[Value], shape: Sequence[int]) -> list[Value]:
    return [_before_wrapping(start, size) or start for start, size in zip(starts, shape, strict=True)]


def dynamic_slice(op: Op) -> list[Op] | Value:
    array, *starts = op.inputs
    op.inputs = [array, *_unwrapped(starts, array.shape)]
    return array if array.shape == op.output.shape else [op]


def dynamic_update_slice(op: Op) -> list[Op]:
    array, update, *starts = op.inputs
    op.inputs = [array, update, *_unwrapped(starts, array.shape)]
    return [op]


def squeeze(op: Op) -> list[Op]:
    """A slice of length one whose axis is then dropped is an integer index."""
    window = op.inputs[0].made_by("slice", "dynamic_slice")
    if not window or any(stride != 1 for stride in window.params.get("strides") or ()):
        return [op]
    array, *starts = window.inputs
    if window.name == "slice":
        starts = [Value((), "int32", literal=int(start)) for start in window.params["start_indices"]]
    subscript: list[slice | None] = []
    indices = []
    for axis, (start, length, size) in enumerate(zip(starts, window.output.shape, array.shape, strict=True)):
        if axis in op.params["dimensions"]:
            if isinstance(start.literal, int) and not -size <= start.literal < size:
                return [op]
            subscript.append(None)
            indices.append(start)
        elif length == size:
            subscript.append(slice(0, size))
        elif isinstance(start.literal, int) and 0 <= start.literal <= size - length:
            subscript.append(slice(start.literal, start.literal + length))
        else:
            return [op]
    return [Op("getitem", [array, *indices], op.outputs, {"subscript": subscript})]


def _columns(indices: Value) -> list[Value] | None:
    """The arrays that were stacked along the last axis to make `indices`, perhaps before broadcasting."""
    stack = indices.made_by("concatenate")
    parts = stack.inputs if stack and stack.params["dimension"] == indices.ndim - 1 else [indices]
    columns = []
    for part in parts:
        added_axis = part.made_by("expand", "broadcast", "reshape")
        if not added_axis or part.shape[-1] != 1 or added_axis.inputs[0].shape != part.shape[:-1]:
            return None
        columns.append(added_axis.inputs[0])
    return columns


def _subscript(
    op: Op, indexed: Sequence[int], dropped: Sequence[int], lengths: Sequence[int], window_axes: Sequence[int]
) -> tuple[list[slice | None], list[Value]] | None:
    """The subscript that means the same as a gather's or scatter's dimension numbers, and its indices."""
    array, stacked = op.inputs[:2]
    columns = _columns(stacked)
    if columns is None or 0 in array.shape or not set(dropped) <= set(indexed):
        return None
    if stacked.ndim > 1:
        # numpy leaves the axes of the indices in place only if the indexed axes are adjacent.
        first = min(dropped, default=0)
        adjacent = list(dropped) == list(range(first, first + len(dropped)))
        start = first if adjacent else 0
        expected = [axis + (stacked.ndim - 1) * (axis >= start) for axis in range(len(window_axes))]
        if list(window_axes) != expected or len(dropped) != len(indexed):
            return None
    column_of = dict(zip(indexed, columns, strict=True))
    subscript: list[slice | None] = []
    indices = []
    for axis, (size, length) in enumerate(zip(array.shape, lengths, strict=True)):
        column = column_of.get(axis, Value((), "int32", literal=0))
        in_range = isinstance(column.literal, int) and 0 <= column.literal <= size - length
        if axis not in dropped:
            if not in_range or not isinstance(column.literal, int):
                return None
            subscript.append(slice(column.literal, column.literal + length))
            continue
        index = _before_wrapping(column, size)
        never_negative = in_range or column.is_unsigned or op.params["mode"].name == "PROMISE_IN_BOUNDS"
        if index is None and not never_negative:
            return None
        subscript.append(None)
        indices.append(index or column)
    return subscript, indices


def _renumbered(axes: Sequence[int], removed: int) -> tuple[int, ...]:
    return tuple(int(axis) - (axis > removed) for axis in map(int, axes) if axis != removed)


def _as_vmap(op: Op, rewrite: Callable[[Op], list[Op]]) -> list[Op]:
    """Older releases have no batching dimensions; `vmap` gives each release its own form of them."""
    numbers = op.params["dimension_numbers"]
    window_axes, dropped, indexed, array_batch, index_batch = numbers
    array_axis, index_axis = int(array_batch[0]), int(index_batch[0])
    is_gather = op.name == "gather"
    windows = op.output if is_gather else op.inputs[2]
    window_axis = without(range(windows.ndim), window_axes)[index_axis]
    in_axes = (array_axis, index_axis) if is_gather else (array_axis, index_axis, window_axis)
    out_axis = window_axis if is_gather else array_axis
    params: dict[str, Any] = dict(op.params)
    params["dimension_numbers"] = type(numbers)(
        _renumbered(window_axes, window_axis),
        *(_renumbered(axes, array_axis) for axes in (dropped, indexed, array_batch)),
        _renumbered(index_batch, index_axis),
    )
    if is_gather:
        params["slice_sizes"] = tuple(without(params["slice_sizes"], [array_axis]))
    *parameters, result = (
        Value(tuple(without(value.shape, [axis])), value.dtype)
        for value, axis in zip([*op.inputs, op.output], [*in_axes, out_axis], strict=True)
    )
    body = Block(parameters, rewrite(Op(op.name, list(parameters), [result], params)), [result])
    options = {"in_axes": [*map(str, in_axes)], "out_axes": [str(out_axis)], "length": op.inputs[0].shape[array_axis]}
    return [Op("vmap", op.inputs, op.outputs, options, [body])]


def gather(op: Op) -> list[Op]:
    window_axes, dropped, indexed, *batching = op.params["dimension_numbers"]
    if any(batching):
        return _as_vmap(op, gather)
    found = _subscript(op, indexed, dropped, op.params["slice_sizes"], window_axes)
    if found is None:
        return [op]
    subscript, indices = found
    return [Op("getitem", [op.inputs[0], *indices], op.outputs, {**op.params, "subscript": subscript})]


def scatter(op: Op) -> list[Op]:
    array, indices, update = op.inputs
    if op.name == "scatter-sub":  # Older releases only add.
        negate = Op("neg", [update], [Value(update.shape, update.dtype)])
        return [negate, *scatter(Op("scatter-add", [array, indices, negate.output], op.outputs, op.params))]
    window_axes, dropped, indexed, *batching = op.params["dimension_numbers"]
    if any(batching):
        return _as_vmap(op, scatter)
    window_lengths = (update.shape[axis] for axis in window_axes)
    lengths = [1 if axis in dropped else next(window_lengths) for axis in range(array.ndim)]
    found = _subscript(op, indexed, dropped, lengths, window_axes)
    if found is None:
        return [op]
    params = {**op.params, "subscript": found[0], "method": SCATTERS[op.name]}
    return [Op("setitem", [array, unbroadcast(update), *found[1]], op.outputs, params)]
