"""`lax.map` for `vmap`. It takes one element at a time, so control flow stays control flow and memory stays small."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from ..costs.messages import Mechanism
from ..costs.operations import Operation
from ..costs.sites import Call
from .retracing import retraced
from .twin import Suspect, Twin

UNDER_VMAP = {
    "cond": Mechanism.COND_UNDER_VMAP,
    "switch": Mechanism.COND_UNDER_VMAP,
    "while_loop": Mechanism.WHILE_UNDER_VMAP,
}


def map_for_control_flow(suspect: Suspect) -> Iterator[Twin]:
    """Under `vmap`, every element runs all branches of a `cond`, and as many rounds of a `while` as the slowest."""
    for control, made in suspect.costly_calls(_batched_control_flow):
        calls = suspect.costliest(made).site.calls
        around = calls[: next(i for i, call in enumerate(calls) if call.caller == control.caller) + 1]
        for vmap in dict.fromkeys(call for call in reversed(around) if call.name == "vmap"):
            build = functools.partial(retraced, suspect.specimen, vmap, _mapped)
            yield Twin(
                UNDER_VMAP[control.name],
                control.stack[0],
                made,
                "`lax.map` for the `vmap`",
                build,
                vmap.stack[0],
                control.name,
            )


def _batched_control_flow(operation: Operation) -> Iterator[Call]:
    """A `cond` whose predicate is the same for all elements is still one in the jaxpr, and costs nothing extra."""
    nested = (operation, *operation.ancestors)
    intact = {outer.site.calls[-1].caller for outer in nested if outer.primitive == "cond" and outer.site.calls}
    is_batched = False
    for call in operation.site.calls:
        is_batched |= call.name == "vmap"
        if is_batched and call.name in UNDER_VMAP and call.caller not in intact:
            yield call


def map_in_batches(suspect: Suspect) -> Iterator[Twin]:
    for vmap, made in suspect.costly_calls(lambda operation: operation.site.calls_of("vmap")):
        build = functools.partial(retraced, suspect.specimen, vmap, functools.partial(_mapped, in_batches=True))
        yield Twin(Mechanism.WHOLE_BATCH, vmap.stack[0], made, "`lax.map` and a `batch_size`", build, subject="vmap")


def _mapped(vmap: Any, fun: Any, in_axes: Any = 0, out_axes: Any = 0, *, in_batches: bool = False) -> Any:
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, tree = jax.tree_util.tree_flatten((args, kwargs))
        axes = _flat_axes(tree, (tuple(in_axes) if isinstance(in_axes, list) else in_axes, 0))
        batched = {i: jnp.moveaxis(leaves[i], axis, 0) for i, axis in enumerate(axes) if axis is not None}

        def one(element: dict[int, Any]) -> Any:
            args, kwargs = tree.unflatten([element.get(i, leaf) for i, leaf in enumerate(leaves)])
            return fun(*args, **kwargs)

        size = {"batch_size": math.isqrt(len(next(iter(batched.values()))))} if in_batches else {}
        results, shape = jax.tree_util.tree_flatten(jax.lax.map(one, batched, **size))
        pairs = zip(results, _flat_axes(shape, out_axes), strict=True)
        return shape.unflatten([result[0] if axis is None else jnp.moveaxis(result, 0, axis) for result, axis in pairs])

    return mapped


def _flat_axes(tree: Any, axes: Any) -> list[int | None]:
    """`axes` may name one axis for a whole subtree."""
    flat: list[int | None] = []
    whole = tree.unflatten([0] * tree.num_leaves)
    jax.tree_util.tree_map(
        lambda axis, part: flat.extend([axis] * len(jax.tree_util.tree_leaves(part))),
        axes,
        whole,
        is_leaf=lambda axis: axis is None,
    )
    return flat
