"""Subscripts, and the `lax` calls for the slices, gathers and scatters that no subscript expresses."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..graph import Op, Value
from ..subscripts import SCATTERS
from ..syntax import Operand, call, number, quoted, unless, unless_all

_MODES = {"CLIP": "clip", "FILL_OR_DROP": "fill", "PROMISE_IN_BOUNDS": "promise_in_bounds", "ONE_HOT": "one_hot"}


def _brackets(array: Operand, subscript: Sequence[slice | None], indices: Sequence[Operand]) -> str:
    remaining = iter(indices)
    items = [
        next(remaining).promoted.text
        if part is None
        else f"{part.start or ''}:{'' if part.stop == size else part.stop}"
        for part, size in zip(subscript, array.value.shape, strict=True)
    ]
    while len(items) > 1 and items[-1] == ":":
        items.pop()
    return f"[{', '.join(items) or '...'}]"


def _options(op: Op, default_mode: str, several_indices: bool) -> dict[str, Any]:
    mode = _MODES[op.params["mode"].name] if "mode" in op.params else default_mode
    options: dict[str, Any] = {"mode": None if mode == default_mode else quoted(mode)}
    if several_indices:
        options |= {flag: op.params[flag] or None for flag in ("indices_are_sorted", "unique_indices")}
    if mode == "fill" and op.params.get("fill_value") is not None:
        fill = np.asarray(op.params["fill_value"]).item()
        if not (isinstance(fill, float) and math.isnan(fill)):
            options["fill_value"] = number(Value((), op.output.dtype, literal=fill))
    return options


def _getitem(op: Op, x: Operand, *indices: Operand) -> str:
    brackets = _brackets(x, op.params["subscript"], indices)
    options = _options(op, "promise_in_bounds", any(index.value.shape for index in indices))
    if any(option is not None for option in options.values()):
        return call(f"{x.array}.at{brackets}.get", **options)
    return x.array + brackets


def _setitem(op: Op, x: Operand, update: Operand, *indices: Operand) -> str:
    options = _options(op, "fill", any(index.value.shape for index in indices))
    brackets = _brackets(x, op.params["subscript"], indices)
    return call(f"{x.array}.at{brackets}.{op.params['method']}", update.promoted, **options)


def _slice(op: Op, x: Operand) -> str:
    starts, stops = tuple(op.params["start_indices"]), tuple(op.params["limit_indices"])
    # Older releases turn a subscript with a step into a gather, which costs something else.
    if strides := unless_all(1, op.params["strides"]):
        return call("lax.slice", x, starts, stops, strides)
    return x.array + _brackets(x, [slice(*bounds) for bounds in zip(starts, stops, strict=True)], [])


def _only_cut_axis(array: Value, window: Value) -> int | None:
    cut = [axis for axis in range(array.ndim) if array.shape[axis] != window.shape[axis]]
    return cut[0] if len(cut) == 1 else None


def _starts(starts: Sequence[Operand]) -> tuple[str, ...]:
    """All starts must have one dtype, and taking away their wrapping may have taken a cast with it."""
    widest = max((start.value.dtype for start in starts), key=lambda dtype: np.dtype(dtype).itemsize, default="")
    return tuple(
        str(start) if start.value.dtype == widest else f"{start.array}.astype(jnp.{widest})" for start in starts
    )


def _dynamic_slice(op: Op, x: Operand, *starts: Operand) -> str:
    axis = _only_cut_axis(x.value, op.output)
    if axis is None:
        return call("lax.dynamic_slice", x, _starts(starts), op.output.shape)
    return call("lax.dynamic_slice_in_dim", x, starts[axis], op.output.shape[axis], axis=unless(0, axis))


def _dynamic_update_slice(op: Op, x: Operand, update: Operand, *starts: Operand) -> str:
    axis = _only_cut_axis(x.value, update.value)
    if axis is None:
        return call("lax.dynamic_update_slice", x, update, _starts(starts))
    return call("lax.dynamic_update_slice_in_dim", x, update, starts[axis], axis)


def _dimension_numbers(op: Op, kind: str) -> str:
    return call(f"lax.{kind}DimensionNumbers", *map(tuple, op.params["dimension_numbers"][:3]))


def _gather(op: Op, x: Operand, indices: Operand) -> str:
    numbers, sizes = _dimension_numbers(op, "Gather"), tuple(op.params["slice_sizes"])
    return call("lax.gather", x, indices, numbers, sizes, **_options(op, "promise_in_bounds", indices.value.ndim > 1))


def _scatter(op: Op, x: Operand, indices: Operand, update: Operand) -> str:
    function, numbers = f"lax.{op.name.replace('-', '_')}", _dimension_numbers(op, "Scatter")
    return call(function, x, indices, update, numbers, **_options(op, "fill", indices.value.ndim > 1))


def _scatter_apply(op: Op, x: Operand, indices: Operand, update: Operand, function: str) -> str:
    numbers, options = _dimension_numbers(op, "Scatter"), _options(op, "fill", indices.value.ndim > 1)
    return call("lax.scatter_apply", x, indices, function, numbers, update_shape=update.value.shape, **options)


SPELLINGS: dict[str, Callable[..., str]] = {
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": _gather,
    "getitem": _getitem,
    "scatter_apply": _scatter_apply,
    "setitem": _setitem,
    "slice": _slice,
    **dict.fromkeys(SCATTERS, _scatter),
}
