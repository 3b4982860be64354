"""Keeps `grad`, `vmap` and their kin as calls, so that no backward pass or batched form has to be written out.

Each wrapper traces its function as it is, then applies the real transformation inside a `jit` with a name of its
own. That name leads the reader back to the function.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.tree_util import tree_flatten, tree_leaves, tree_structure, tree_unflatten

from ..costs.operations import opened

REAL = {name: getattr(jax, name) for name in "grad value_and_grad jacrev jacobian jacfwd hessian jvp vjp vmap".split()}
REAL_ASSOCIATIVE_SCAN = jax.lax.associative_scan


@dataclass(frozen=True)
class Transformed:
    name: str
    function: Any
    """Its closed jaxpr. The `jit` takes the constants first."""
    options: dict[str, Any]
    types: list[tuple[Any, Any]]
    """Of the inputs and outputs of the `jit`. They differ once something that is not recorded has transformed it."""
    has_failed: bool = False
    """The transformation raised, and its `jit` only gives zeros of the right types."""


RECORDED: dict[str, Transformed] = {}
_serials = itertools.count()
# The latest transformation that raised: the exception's type, and a jaxpr that has only that call.
FAILED: list[tuple[type, Any]] = []


class _NotRecorded(Exception):
    """The real transformation is applied in its place, and will be written out."""


class _Traced:
    """A function of flat arrays. What else it returns is kept on the side."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        def flat(*leaves: Any) -> list[Any]:
            self.leaves, self.tree = tree_flatten(function(*leaves))
            self.is_array = [isinstance(leaf, (jax.Array, np.ndarray, np.generic, float)) for leaf in self.leaves]
            return self.of_arrays(self.leaves)

        self.closed = jax.make_jaxpr(flat)(*arguments)

    def of_arrays(self, items: Sequence[Any]) -> list[Any]:
        return [item for item, is_array in zip(items, self.is_array, strict=True) if is_array]

    def returned(self, arrays: Sequence[Any]) -> Any:
        remaining = iter(arrays)
        pairs = zip(self.leaves, self.is_array, strict=True)
        return tree_unflatten(self.tree, [next(remaining) if is_array else leaf for leaf, is_array in pairs])

    def transformed(self, name: str, apply: Callable[..., Any], operands: Sequence[Any], **options: Any) -> list[Any]:
        """`apply` takes the flat function and the operands."""

        def named(constants: list[Any], *operands: Any) -> list[Any]:
            return tree_leaves(apply(functools.partial(jax.core.eval_jaxpr, opened(self.closed), constants), *operands))

        def stand_in(constants: list[Any], *operands: Any) -> list[Any]:
            return [jax.numpy.zeros(*kind) for kind in self._result_types(name, list(map(_type_of, operands)), options)]

        def call(function: Any, constants: list[Any], *operands: Any) -> list[Any]:
            function.__name__ = function.__qualname__ = key = f"reduce_transformed_{next(_serials)}"
            outputs = jax.jit(function)(constants, *operands)
            types = [_type_of(value) for value in (*constants, *operands, *outputs)]
            RECORDED[key] = Transformed(name, self.closed, options, types, function is stand_in)
            return outputs

        arguments, whole = (list(self.closed.consts), *operands), functools.partial(call, named)
        is_eager = not any(isinstance(leaf, jax.core.Tracer) for leaf in tree_leaves(arguments))
        try:
            # The reader knows it by its equation, so something must be around it.
            return (jax.jit(whole) if is_eager else whole)(*arguments)
        except Exception as error:
            FAILED[:] = [(type(error), jax.make_jaxpr(functools.partial(call, stand_in))(*arguments))]
            raise

    def _result_types(self, name: str, operands: list[tuple[Any, Any]], options: Any) -> list[tuple[Any, Any]]:
        results = [(aval.shape, aval.dtype) for aval in self.closed.out_avals]
        if name == "vmap":
            lanes, axes = operands[0][0][options["in_axes"][0]], options["out_axes"]
            return [
                (shape if axis is None else (*shape[:axis], lanes, *shape[axis:]), dtype)
                for (shape, dtype), axis in zip(results, axes, strict=True)
            ]
        if name == "associative_scan":
            return operands
        jacobian = [(results[0][0] + shape * (1 + (name == "hessian")), dtype) for shape, dtype in operands]
        return {"grad": results + operands, "jvp": 2 * results, "vjp": operands[: -len(results)]}.get(name, jacobian)


def _type_of(value: Any) -> tuple[Any, Any]:
    aval = jax.api_util.shaped_abstractify(value)
    return aval.shape, aval.dtype


def _chosen(function: Any, argnums: Any, args: Sequence[Any], kwargs: Any) -> tuple[_Traced, list[Any], Any]:
    """The function traced in the leaves of the arguments that are differentiated, those, and their structure."""
    positions = [argnums] if isinstance(argnums, int) else list(argnums)
    leaves, tree = tree_flatten(args[argnums] if isinstance(argnums, int) else tuple(args[i] for i in positions))

    def of_leaves(*leaves: Any) -> Any:
        chosen, given = tree_unflatten(tree, leaves), list(args)
        for position, argument in zip(positions, [chosen] if isinstance(argnums, int) else chosen, strict=True):
            given[position] = argument
        return function(*given, **kwargs)

    return _Traced(of_leaves, leaves), leaves, tree


def _value_and_grad(call: Any, fun: Any, argnums: Any = 0, has_aux: bool = False, **others: Any) -> Any:
    if any(others.values()):  # a library hands on each option, also at its default
        raise _NotRecorded
    traced, leaves, tree = _chosen(fun, argnums, *call)

    def apply(flat: Any, *leaves: Any) -> Any:
        return REAL["value_and_grad"](lambda xs: ((found := flat(*xs))[0], found[1:]), has_aux=True)(leaves)

    outputs, results = traced.transformed("grad", apply, leaves), sum(traced.is_array)
    return traced.returned(outputs[:results]), tree_unflatten(tree, outputs[results:])


def _grad(call: Any, fun: Any, argnums: Any = 0, has_aux: bool = False, **others: Any) -> Any:
    value, gradient = _value_and_grad(call, fun, argnums, has_aux, **others)
    return (gradient, value[1]) if has_aux else gradient


def _jacobian(name: str, call: Any, fun: Any, argnums: Any = 0) -> Any:
    traced, leaves, tree = _chosen(fun, argnums, *call)
    if traced.tree != tree_structure(0) or name == "hessian" and tree != traced.tree:
        raise _NotRecorded
    outputs = traced.transformed(name, lambda flat, *xs: REAL[name](lambda xs: flat(*xs)[0])(xs), leaves)
    return tree_unflatten(tree, outputs)


def _vmap(call: Any, fun: Any, in_axes: Any = 0, out_axes: Any = 0, **others: Any) -> Any:
    leaves, tree = tree_flatten(call)
    axes = jax.api_util.flatten_axes("vmap", tree, (tuple(in_axes) if isinstance(in_axes, list) else in_axes, 0))
    mapped = {i: axis % np.ndim(leaves[i]) for i, axis in enumerate(axes) if axis is not None}
    if not mapped or any(value is not None for name, value in others.items() if name != "axis_size"):
        raise _NotRecorded

    def of_lanes(*lanes: Any) -> Any:
        given = dict(enumerate(leaves)) | dict(zip(mapped, lanes, strict=True))
        args, kwargs = tree_unflatten(tree, list(given.values()))
        return fun(*args, **kwargs)

    types = [(axis, *_type_of(leaves[i])) for i, axis in mapped.items()]
    traced = _Traced(of_lanes, [jax.ShapeDtypeStruct(s[:axis] + s[axis + 1 :], dtype) for axis, s, dtype in types])
    every = jax.api_util.flatten_axes("vmap", traced.tree, out_axes)
    if any(axis is not None and not is_array for axis, is_array in zip(every, traced.is_array, strict=True)):
        raise _NotRecorded
    ins, outs = tuple(mapped.values()), traced.of_arrays(every)
    operands = [leaves[i] for i in mapped]
    outputs = traced.transformed(
        "vmap", lambda flat, *xs: REAL["vmap"](flat, ins, outs)(*xs), operands, in_axes=ins, out_axes=outs
    )
    return traced.returned(outputs)


def _jvp(fun: Any, primals: Any, tangents: Any) -> Any:
    traced, leaves, _ = _chosen(fun, range(len(primals)), primals, {})
    count, operands = len(leaves), [*leaves, *tree_leaves(tangents)]
    outputs = traced.transformed("jvp", lambda flat, *xs: REAL["jvp"](flat, xs[:count], xs[count:]), operands)
    return traced.returned(outputs[: len(outputs) // 2]), traced.returned(outputs[len(outputs) // 2 :])


def _vjp(fun: Any, *primals: Any) -> Any:
    traced, leaves, tree = _chosen(fun, range(len(primals)), primals, {})
    count = len(leaves)
    # The pullback may be kept for later, as a pytree, when what it closes over would be gone.
    if any(isinstance(constant, jax.core.Tracer) for constant in traced.closed.consts) or not all(traced.is_array):
        raise _NotRecorded

    def apply(flat: Any, *xs: Any) -> Any:
        return REAL["vjp"](flat, *xs[:count])[1](list(xs[count:]))

    def pullback(leaves: list[Any], cotangent: Any) -> Any:
        return tree_unflatten(tree, traced.transformed("vjp", apply, [*leaves, *tree_leaves(cotangent)]))

    values = jax.core.eval_jaxpr(opened(traced.closed), traced.closed.consts, *leaves)
    return traced.returned(values), jax.tree_util.Partial(pullback, leaves)


def _associative_scan(fn: Any, elems: Any, reverse: bool = False, axis: int = 0) -> Any:
    """Written out, it is hundreds of slices and pads, of other sizes on each level."""
    leaves, tree = tree_flatten(elems)
    count, options = len(leaves), {"reverse": reverse, "axis": axis}
    traced = _Traced(lambda *both: fn(tree.unflatten(both[:count]), tree.unflatten(both[count:])), 2 * leaves)
    if traced.closed.consts:
        raise _NotRecorded

    def apply(_: Any, *xs: Any) -> Any:
        return REAL_ASSOCIATIVE_SCAN(fn, tree.unflatten(xs), **options)

    return tree.unflatten(traced.transformed("associative_scan", apply, leaves, **options))


def install(is_wanted: Callable[[], bool]) -> None:
    """Before any library has taken the functions for itself. Those that are applied to tracers are always recorded."""

    def recorded_or_real(arguments: Any, recorded: Callable[[], Any], real: Callable[[], Any]) -> Any:
        if is_wanted() or any(type(leaf).__name__ == "DynamicJaxprTracer" for leaf in tree_leaves(arguments)):
            try:
                return recorded()
            except Exception:  # an option that is not recorded, or a function that needs its arguments' values
                pass
        return real()

    def of_a_function(real: Any, recorded: Any) -> Any:
        @functools.wraps(real)
        def transformation(*given: Any, **options: Any) -> Any:
            @functools.wraps(transformed := real(*given, **options))
            def call(*args: Any, **kwargs: Any) -> Any:
                return recorded_or_real(
                    args, lambda: recorded((args, kwargs), *given, **options), lambda: transformed(*args, **kwargs)
                )

            return call

        return transformation

    def of_a_call(real: Any, recorded: Any) -> Any:
        @functools.wraps(real)
        def call(*args: Any, **kwargs: Any) -> Any:
            return recorded_or_real(args[1:], lambda: recorded(*args, **kwargs), lambda: real(*args, **kwargs))

        return call

    jacobians = {name: functools.partial(_jacobian, name) for name in ("jacrev", "jacobian", "jacfwd", "hessian")}
    for name, recorded in {"grad": _grad, "value_and_grad": _value_and_grad, "vmap": _vmap, **jacobians}.items():
        setattr(jax, name, of_a_function(REAL[name], recorded))
    jax.jvp, jax.vjp = of_a_call(REAL["jvp"], _jvp), of_a_call(REAL["vjp"], _vjp)
    jax.lax.associative_scan = of_a_call(REAL_ASSOCIATIVE_SCAN, _associative_scan)
