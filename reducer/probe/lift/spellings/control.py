"""Loops, branches and calls of nested functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..graph import Op
from ..syntax import Operand, call, group, unless


def _scan(op: Op, *arguments: Any) -> str:
    *inputs, body = arguments
    carries, length = op.params["carries"], op.params["length"]
    sequences = [group(inputs[carries:])] if inputs[carries:] else []
    return call(
        "lax.scan",
        body,
        group(inputs[:carries]),
        *sequences,
        length=None if sequences else length,
        reverse=op.params["reverse"] or None,
        # Newer releases record a full unrolling as 0, which older ones refuse.
        unroll=unless(1, int(op.params["unroll"]) or length),
    )


def _while(op: Op, *arguments: Any) -> str:
    *carries, test, body = arguments
    return call("lax.while_loop", test, body, group(carries))


def _cond(op: Op, index: Operand, *branches: str) -> str:
    if index.value.dtype == "bool":
        return call("lax.cond", index, *reversed(branches))
    return call("lax.switch", index, list(branches))


def _checkpoint(op: Op, *arguments: Any) -> str:
    keeps_cse = op.params["prevent_cse"] is False
    return call(call("jax.checkpoint", arguments[-1], prevent_cse=False if keeps_cse else None), *arguments[:-1])


def _vmap(op: Op, *arguments: Any) -> str:
    in_axes, out_axes = op.params["in_axes"], op.params["out_axes"]
    mapped = call("jax.vmap", arguments[-1], in_axes=in_axes if any(in_axes) else None, out_axes=unless(0, out_axes))
    return call(mapped, *arguments[:-1])


SPELLINGS: dict[str, Callable[..., str]] = {
    "checkpoint": _checkpoint,
    "cond": _cond,
    "jit": lambda op, *arguments: call(arguments[-1], *arguments[:-1]),
    "scan": _scan,
    "vmap": _vmap,
    "while": _while,
}
