"""Compiles a jaxpr with an alarm for each operation that can hide a NaN or an infinity, such as `argmax`.

A run whose results are finite and which sets off no alarm need not be taken apart.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..costs.operations import bodies
from ..lift import structures
from .marks import is_float

INLINED = structures.CALLS | structures.CHECKPOINTS
# What is given to these has left the computation. They must not be run a second time.
CALLBACKS = {"debug_callback", "debug_print", "io_callback"}
# One word for NaNs and one for infinities. Operations share its bits.
NO_ALARM = np.zeros(2, np.uint32)
ALARM_BITS = 32


def equations(closed: Any) -> Iterator[Any]:
    for eqn in getattr(closed, "jaxpr", closed).eqns:
        yield eqn
        for body in bodies(eqn):
            yield from equations(body)


def can_hide(eqn: Any) -> bool:
    if not any(is_float(atom.aval) for atom in eqn.invars):
        return False
    is_plain = next(bodies(eqn), None) is None
    return eqn.primitive.name in CALLBACKS or is_plain and not all(is_float(var.aval) for var in eqn.outvars)


def bind(eqn: Any, values: Sequence[Any]) -> list[Any]:
    if eqn.primitive.name in CALLBACKS:
        if eqn.outvars:
            raise NotImplementedError("the result of a callback is needed")
        return []
    params = eqn.primitive.get_bind_params(eqn.params)
    functions, params = params if isinstance(params, tuple) else ((), params)
    results = eqn.primitive.bind(*functions, *values, **params)
    return list(results) if eqn.primitive.multiple_results else [results]


def of_jaxpr(closed: Any) -> Any:
    """A function of its arguments that gives its results and the alarms."""
    return jax.jit(lambda *arguments: _Screen().jaxpr(closed, arguments, NO_ALARM))


def of_equation(eqn: Any) -> Any:
    return jax.jit(lambda *operands: _Screen().equation(eqn, operands, NO_ALARM))


def alarms_of_jaxpr(closed: Any) -> Any:
    """XLA drops all that only the results need."""
    return jax.jit(lambda *arguments: _Screen().jaxpr(closed, arguments, NO_ALARM)[1])


class _Screen:
    def __init__(self) -> None:
        self._serials = itertools.count()

    def jaxpr(self, closed: Any, arguments: Sequence[Any], alarms: Any) -> tuple[list[Any], Any]:
        jaxpr = getattr(closed, "jaxpr", closed)
        values = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*getattr(closed, "consts", ()), *arguments), strict=True))

        def look_up(atom: Any) -> Any:
            return atom.val if hasattr(atom, "val") else values[atom]

        for eqn in jaxpr.eqns:
            results, alarms = self.equation(eqn, list(map(look_up, eqn.invars)), alarms)
            values.update(zip(eqn.outvars, results, strict=True))
        return list(map(look_up, jaxpr.outvars)), alarms

    def equation(self, eqn: Any, operands: Sequence[Any], alarms: Any) -> tuple[list[Any], Any]:
        name = eqn.primitive.name
        if name in INLINED:
            return self.jaxpr(structures.callee(eqn), operands, alarms)
        if name == "scan":
            return self._scan(eqn.params, operands, alarms)
        if name == "while":
            return self._while(eqn.params, operands, alarms)
        if name == "cond":
            branches = [functools.partial(self.jaxpr, branch) for branch in eqn.params["branches"]]
            return jax.lax.switch(operands[0], branches, operands[1:], alarms)
        if can_hide(eqn):
            bit = np.uint32(1 << next(self._serials) % ALARM_BITS)
            # A literal is no news: `isinf` compares with one.
            floats = (x for x, atom in zip(operands, eqn.invars, strict=True) if not hasattr(atom, "val"))
            for operand in filter(is_float, floats):
                alarms |= bit * jnp.stack([jnp.isnan(operand).any(), jnp.isinf(operand).any()]).astype(np.uint32)
        return bind(eqn, operands), alarms

    def _scan(self, params: Any, operands: Sequence[Any], alarms: Any) -> tuple[list[Any], Any]:
        constants, state, scanned = scan_operands(params, operands)

        def one_round(carry: Any, items: Any) -> Any:
            results, alarms = self.jaxpr(params["jaxpr"], [*constants, *carry[0], *items], carry[1])
            return (results[: len(state)], alarms), results[len(state) :]

        (last, alarms), stacked = jax.lax.scan(one_round, (state, alarms), scanned, params["length"], params["reverse"])
        return [*last, *stacked], alarms

    def _while(self, params: Any, operands: Sequence[Any], alarms: Any) -> tuple[list[Any], Any]:
        for_test, for_body, state = while_operands(params, operands)

        def tested(state: list[Any], alarms: Any) -> Any:
            (running,), alarms = self.jaxpr(params["cond_jaxpr"], [*for_test, *state], alarms)
            return running, state, alarms

        def one_round(carry: Any) -> Any:
            running, old, alarms = carry
            new, alarms = self.jaxpr(params["body_jaxpr"], [*for_body, *old], alarms)
            return tested([in_running_lanes(running, *pair) for pair in zip(new, old, strict=True)], alarms)

        return jax.lax.while_loop(lambda carry: jnp.any(carry[0]), one_round, tested(state, alarms))[1:]


def scan_operands(params: Any, operands: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any]]:
    """Its constants, its carries, and the arrays that it goes through."""
    constants, carries = structures.scan_groups(params)
    return _split(operands, constants, constants + carries)


def while_operands(params: Any, operands: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any]]:
    """The constants of its test, those of its body, and its carries."""
    return _split(operands, params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"])


def _split(items: Sequence[Any], first: int, second: int) -> tuple[list[Any], list[Any], list[Any]]:
    return list(items[:first]), list(items[first:second]), list(items[second:])


def in_running_lanes(running: Any, new: Any, old: Any) -> Any:
    """Under `vmap`, a loop has a predicate for each lane, and leaves the lanes that have finished as they are."""
    if not np.ndim(running):
        return new
    return jax.lax.select(jax.lax.broadcast_in_dim(running, np.shape(new), tuple(range(running.ndim))), new, old)
