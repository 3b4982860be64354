"""Runs a jaxpr one equation at a time, to find where a NaN or an infinity in its results began."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from ..diagnosis import bodies
from ..lift import structures

INLINED = structures.CALLS | structures.CHECKPOINTS


@dataclass(frozen=True)
class Origin:
    primitive: str
    """Empty if the program gave the value itself."""
    is_nan: bool = False
    """Of a value that was given."""
    site: Any = None
    """The equation, or the call of jax's own function that it is part of."""
    in_derivative: bool = False
    from_infinity: bool = False
    run: Any = None
    """For the caller, to note in which run it was made."""


Tracked = tuple[Any, "Origin | None"]


def is_float(value: Any) -> bool:
    return jax.dtypes.issubdtype(getattr(value, "dtype", type(value)), np.inexact)


def is_finite(value: Any) -> bool:
    return not is_float(value) or bool(np.isfinite(np.asarray(value)).all())


def has_nan(value: Any) -> bool:
    return is_float(value) and bool(np.isnan(np.asarray(value)).any())


def given(value: Any) -> Tracked:
    return value, None if is_finite(value) else Origin("", has_nan(value))


def first(values: Sequence[Tracked]) -> Origin | None:
    """One that was made, or else a given NaN, or else a given infinity."""
    origins = [origin for _, origin in values if origin]
    return min(origins, key=lambda origin: (not origin.primitive, not origin.is_nan), default=None)


def evaluate(closed: Any, arguments: Sequence[Tracked], around: Origin | None = None) -> list[Tracked]:
    """`around` has the site and the kind of the call that it is part of."""
    jaxpr, around = getattr(closed, "jaxpr", closed), around or Origin("")
    constants = map(given, getattr(closed, "consts", ()))
    values = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*constants, *arguments), strict=True))

    def look_up(atom: Any) -> Tracked:
        return given(atom.val) if hasattr(atom, "val") else values[atom]

    for eqn in jaxpr.eqns:
        in_derivative = around.in_derivative or "jvp" in str(eqn.source_info.name_stack)
        here = Origin(eqn.primitive.name, site=around.site or eqn, in_derivative=in_derivative)
        values.update(zip(eqn.outvars, _apply(eqn, list(map(look_up, eqn.invars)), here), strict=True))
    return list(map(look_up, jaxpr.outvars))


def _apply(eqn: Any, inputs: list[Tracked], here: Origin) -> list[Tracked]:
    name, inherited = eqn.primitive.name, first(inputs)
    is_jaxs = structures.is_in_jax(eqn)
    inside = here if is_jaxs or here.site is not eqn else replace(here, site=None)
    if name in INLINED:
        outputs = evaluate(structures.callee(eqn), inputs, inside)
        # jax's own functions give a literal NaN for an input outside their domain.
        own = replace(here, primitive=eqn.params["name"]) if is_jaxs and not inherited else None
        return [(value, own if own and origin and origin.is_nan else origin) for value, origin in outputs]
    results = eqn.primitive.bind(*(value for value, _ in inputs), **eqn.params)
    results = results if eqn.primitive.multiple_results else [results]
    if all(map(is_finite, results)):
        return [(result, None) for result in results]
    origin = inherited
    if not (inherited and (inherited.primitive or inherited.is_nan)):
        if name in ROUNDS:
            origin = _in_the_rounds(eqn, inputs, inside) or here
        elif not inherited or any(map(has_nan, results)):
            origin = replace(here, from_infinity=bool(inherited))
    return [(result, None if is_finite(result) else origin) for result in results]


def _in_the_rounds(eqn: Any, inputs: list[Tracked], inside: Origin) -> Origin | None:
    """Each round runs compiled, and only one that is not finite is taken apart."""
    found = None
    for body, arguments, outputs in ROUNDS[eqn.primitive.name](eqn.params, [value for value, _ in inputs]):
        if not all(map(is_finite, outputs)):
            found = first(evaluate(body, list(map(given, arguments)), inside))
            if found and found.primitive:
                break
    return found


def _compiled(closed: Any) -> Any:
    return jax.jit(functools.partial(jax.core.eval_jaxpr, closed.jaxpr, closed.consts))


def _scan(params: Any, inputs: list[Any]) -> Iterator[tuple[Any, list[Any], list[Any]]]:
    constants, carries = structures.scan_groups(params)
    step, state, scanned = _compiled(params["jaxpr"]), inputs[: constants + carries], inputs[constants + carries :]
    for index in range(params["length"])[:: -1 if params["reverse"] else 1]:
        arguments = [*state, *(array[index] for array in scanned)]
        yield params["jaxpr"], arguments, (outputs := step(*arguments))
        state[constants:] = outputs[:carries]


def _while(params: Any, inputs: list[Any]) -> Iterator[tuple[Any, list[Any], list[Any]]]:
    split, end = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    test, step, state = _compiled(params["cond_jaxpr"]), _compiled(params["body_jaxpr"]), inputs[end:]
    while np.any(test(*inputs[:split], *state)[0]):
        arguments = [*inputs[split:end], *state]
        yield params["body_jaxpr"], arguments, (state := step(*arguments))


def _cond(params: Any, inputs: list[Any]) -> Iterator[tuple[Any, list[Any], list[Any]]]:
    yield (branch := params["branches"][int(inputs[0])]), inputs[1:], _compiled(branch)(*inputs[1:])


ROUNDS = {"scan": _scan, "while": _while, "cond": _cond}


def sites_of(primitive: str, closed: Any, around: Any = None) -> Iterator[Any]:
    """All that an origin with this primitive could have."""
    for eqn in getattr(closed, "jaxpr", closed).eqns:
        if eqn.primitive.name == primitive:
            yield around or eqn
        for body in bodies(eqn):
            yield from sites_of(primitive, body, around or (eqn if structures.is_in_jax(eqn) else None))
