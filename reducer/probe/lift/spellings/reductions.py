"""Reductions, windows, running totals and sorting."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp

from ..graph import Op, Value
from ..syntax import Operand, call, dtype_source, is_default_dtype, number, one_or_tuple, unless, unless_all

_METHODS = {"sum": "sum", "prod": "prod", "max": "max", "min": "min", "and": "all", "or": "any"}


def _axis(op: Op) -> Any:
    axes = tuple(op.params["axes"])
    return None if len(axes) == op.inputs[0].ndim else one_or_tuple(axes)


def _reduction(op: Op, x: Operand) -> str:
    kind, dtype = op.name.removeprefix("reduce_"), op.output.dtype
    if kind == "xor" or (kind in ("and", "or") and dtype != "bool"):
        identity = (
            f"~jnp.zeros((), {dtype_source(dtype)})" if kind == "and" else f"jnp.zeros((), {dtype_source(dtype)})"
        )
        return call("lax.reduce", x, identity, f"lax.bitwise_{kind}", tuple(op.params["axes"]))
    would_widen = kind in ("sum", "prod") and op.output.is_integer and not is_default_dtype(dtype)
    return call(f"{x.array}.{_METHODS[kind]}", axis=_axis(op), dtype=dtype_source(dtype) if would_widen else None)


def _arg_extreme(op: Op, x: Operand) -> str:
    if is_default_dtype(op.output.dtype):
        return call(f"{x.array}.{op.name}", axis=_axis(op))
    return call(f"lax.{op.name}", x, op.params["axes"][0], dtype_source(op.output.dtype))


def _cumulative(op: Op, x: Operand) -> str:
    return call(f"lax.{op.name}", x, axis=unless(0, op.params["axis"]), reverse=op.params["reverse"] or None)


def _window(op: Op, x: Any, identity: Any, combine: str) -> str:
    params = op.params
    padding = unless_all((0, 0), [tuple(pair) for pair in params["padding"]])
    return call(
        "lax.reduce_window",
        x,
        identity,
        combine,
        tuple(params["window_dimensions"]),
        tuple(params["window_strides"]),
        padding or '"VALID"',
        base_dilation=unless_all(1, params.get("base_dilation")),
        window_dilation=unless_all(1, params.get("window_dilation")),
    )


def _pool(op: Op, x: Any, kind: str) -> str:
    """jax only picks the specialised primitive if the first value is a concrete identity."""
    output = op.output
    if kind == "sum":
        identity: Any = 0 if output.is_integer else 0.0
    elif output.is_integer:
        identity = int(getattr(jnp.iinfo(output.dtype), "min" if kind == "max" else "max"))
    elif output.dtype == "bool":
        identity = kind == "min"
    else:
        identity = float("-inf" if kind == "max" else "inf")
    first = number(Value((), output.dtype, literal=identity)).text
    if not is_default_dtype(output.dtype):
        first = call("np.array", first, dtype_source(output.dtype))
    return _window(op, x, first, "lax.add" if kind == "sum" else f"lax.{kind}")


def _pool_derivative(op: Op, tangent: Operand, x: Operand) -> str:
    pool = "lambda p: " + _pool(op, "p", "max" if op.params["select_prim"].name == "ge" else "min")
    if op.name == "select_and_gather_add":
        return call("jax.jvp", pool, (x,), (tangent,)) + "[1]"
    return f"{call('jax.vjp', pool, x)}[1]({tangent})[0]"


def _general_reduction(op: Op, *arguments: Any) -> str:
    count = len(op.outputs)
    arrays, firsts, combine = one_or_tuple(arguments[:count]), one_or_tuple(arguments[count:-1]), arguments[-1]
    if op.name == "reduce_window":
        return _window(op, arrays, firsts, combine)
    return call("lax.reduce", arrays, firsts, combine, tuple(op.params["dimensions"]))


def _associative_scan(op: Op, *given: Any) -> str:
    *operands, function = given
    options = {name: value for name, value in op.params.items() if value}
    return call("lax.associative_scan", function, one_or_tuple(operands), **options)


def _sort(op: Op, *xs: Operand) -> str:
    params = op.params
    return call(
        "lax.sort",
        one_or_tuple(xs),
        dimension=unless(op.output.ndim - 1, params["dimension"]),
        is_stable=unless(True, params["is_stable"]),
        num_keys=unless(1, params["num_keys"]),
    )


def _top_k(op: Op, x: Operand) -> str:
    last = x.value.ndim - 1
    return call("lax.top_k", x, op.params["k"], axis=unless(last, op.params.get("axis", last)))


def _approximate_top_k(op: Op, x: Operand) -> str:
    params = op.params
    return call(
        "lax.approx_max_k" if params["is_max_k"] else "lax.approx_min_k",
        x,
        params["k"],
        reduction_dimension=unless(-1, params["reduction_dimension"]),
        recall_target=unless(0.95, params["recall_target"]),
        reduction_input_size_override=unless(-1, params["reduction_input_size_override"]),
        aggregate_to_topk=unless(True, params["aggregate_to_topk"]),
    )


SPELLINGS: dict[str, Callable[..., str]] = {
    **{f"reduce_{kind}": _reduction for kind in (*_METHODS, "xor")},
    **{f"cum{kind}": _cumulative for kind in ("sum", "prod", "max", "min", "logsumexp")},
    **{f"reduce_window_{kind}": lambda op, x: _pool(op, x, op.name[-3:]) for kind in ("sum", "max", "min")},
    "approx_top_k": _approximate_top_k,
    "argmax": _arg_extreme,
    "argmin": _arg_extreme,
    "reduce": _general_reduction,
    "reduce_window": _general_reduction,
    "select_and_gather_add": _pool_derivative,
    "select_and_scatter_add": _pool_derivative,
    "associative_scan": _associative_scan,
    "sort": _sort,
    "top_k": _top_k,
}
