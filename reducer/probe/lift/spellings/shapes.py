"""Ops that make arrays or move their elements."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate

from ..graph import Op, Value
from ..syntax import Operand, call, dtype_source, is_default_dtype, number, one_or_tuple, unless


def full(shape: tuple[int, ...], fill: Value) -> str:
    if fill.literal in (0, 1):
        dtype = None if is_default_dtype(fill.dtype, [float]) else dtype_source(fill.dtype)
        arguments = [one_or_tuple(shape), dtype] if dtype else [one_or_tuple(shape)]
        return call("jnp.ones" if fill.literal else "jnp.zeros", *arguments)
    dtype = None if is_default_dtype(fill.dtype) else dtype_source(fill.dtype)
    return call("jnp.full", one_or_tuple(shape), number(fill), dtype=dtype)


def _broadcast(op: Op, x: Operand) -> str:
    shape, added = op.output.shape, op.output.ndim - x.value.ndim
    if x.value.is_literal:
        return full(shape, x.value)
    if shape == (1,) * added + x.value.shape:
        return f"{x.array}[{', '.join(['None'] * added)}]"
    if not x.value.shape and not x.value.is_key:
        return call("jnp.full", one_or_tuple(shape), x)
    return call("jnp.broadcast_to", x, shape)


def _expand(op: Op, x: Operand) -> str:
    items = [":" if axis in op.params["kept"] else "None" for axis in range(op.output.ndim)]
    while items[-1] == ":":
        items.pop()
    if items[:2] == [":", ":"] and items.count(":") == items.index("None") == x.value.ndim:
        items[: x.value.ndim] = ["..."]
    return f"{x.array}[{', '.join(items)}]"


def _reshape(op: Op, x: Operand) -> str:
    order = op.params.get("dimensions")
    array = x.array if order is None else call(f"{x.array}.transpose", *order)
    return f"{array}.ravel()" if op.output.ndim == 1 else call(f"{array}.reshape", *(op.output.shape or [()]))


def _transpose(op: Op, x: Operand) -> str:
    order = tuple(op.params["permutation"])
    return f"{x.array}.T" if order == (1, 0) else call(f"{x.array}.transpose", *order)


def _iota(op: Op) -> str:
    shape, dtype = op.output.shape, op.output.dtype
    if len(shape) > 1:
        return call("lax.broadcasted_iota", dtype_source(dtype), shape, op.params["dimension"])
    return call("jnp.arange", shape[0], dtype=None if is_default_dtype(dtype, [int]) else dtype_source(dtype))


def _pad(op: Op, x: Operand, fill: Operand) -> str:
    config = [tuple(axis) for axis in op.params["padding_config"]]
    if config and fill.value.literal == 0 and all(min(low, high) >= 0 == gap for low, high, gap in config):
        return call("jnp.pad", x, one_or_tuple([axis[:2] for axis in config]))
    return call("lax.pad", x, fill, config)


def _first_if_alone(op: Op, sequence: str) -> str:
    return f"{sequence}[0]" if len(op.outputs) == 1 else sequence


def _split(op: Op, x: Operand) -> str:
    sizes = [int(size) for size in op.params["sizes"]]
    sections = len(sizes) if len(set(sizes)) == 1 else list(accumulate(sizes[:-1]))
    return _first_if_alone(op, call("jnp.split", x, sections, axis=unless(0, op.params["axis"])))


def _unstack(op: Op, x: Operand) -> str:
    axis = op.params["axis"]
    return _first_if_alone(op, call("jnp.moveaxis", x, axis, 0) if axis else x.array)


SPELLINGS: dict[str, Callable[..., str]] = {
    "broadcast": _broadcast,
    "broadcast_in_dim": lambda op, x: call(
        "lax.broadcast_in_dim", x, op.output.shape, tuple(op.params["broadcast_dimensions"])
    ),
    "concatenate": lambda op, *xs: call("jnp.concatenate", list(xs), axis=unless(0, op.params["dimension"])),
    "expand": _expand,
    "iota": _iota,
    "optimization_barrier": lambda op, *xs: call("lax.optimization_barrier", one_or_tuple(xs)),
    "pad": _pad,
    "reshape": _reshape,
    "rev": lambda op, x: call("jnp.flip", x, one_or_tuple(op.params["dimensions"])),
    "split": _split,
    "squeeze": lambda op, x: call(f"{x.array}.squeeze", one_or_tuple(op.params["dimensions"])),
    "stack": lambda op, *xs: call("jnp.stack", list(xs), axis=unless(0, op.params["axis"])),
    "tile": lambda op, x: call("jnp.tile", x, one_or_tuple(op.params["reps"])),
    "transpose": _transpose,
    "unstack": _unstack,
}
