"""Edits of a jaxpr. Each gives a new one, with the same inputs and outputs."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax

from .operations import Operation, is_literal, opened


def with_equations(jaxpr: Any, operations: Sequence[Operation], change: Callable[[Operation, Any], Any]) -> Any:
    """`change` is given each operation and its equation, with the changes inside it made, and returns another."""

    def rebuilt(closed: Any, inside: Sequence[Operation]) -> Any:
        eqns = []
        for operation in inside:
            remaining = list(operation.children)

            def next_body(inner: Any, remaining: list[Operation] = remaining) -> Any:
                own = remaining[: len(inner.eqns)]
                del remaining[: len(own)]
                return rebuilt(inner, own)

            eqn = _with_bodies(operation.eqn, next_body) if operation.children else operation.eqn
            eqns.append(change(operation, eqn))
        return with_body(closed, opened(closed).replace(eqns=eqns))

    return rebuilt(jaxpr, [operation for operation in operations if operation.parent is None])


def with_bodies_replaced(jaxpr: Any, new_bodies: Mapping[Any, Any]) -> Any:
    """`new_bodies` has, for some of the jaxprs inside it, another."""
    known: dict[int, Any] = {}

    def rebuilt(closed: Any) -> Any:
        if id(closed) not in known:
            body = new_bodies.get(opened(closed), opened(closed))
            eqns = [_with_bodies(eqn, rebuilt) for eqn in body.eqns]
            known[id(closed)] = with_body(closed, body.replace(eqns=eqns))
        return known[id(closed)]

    return rebuilt(jaxpr)


def with_body(closed: Any, body: Any) -> Any:
    return body if opened(closed) is closed else type(closed)(body, closed.consts)


def _with_bodies(eqn: Any, change: Callable[[Any], Any]) -> Any:
    def changed(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(changed, value))
        return change(value) if hasattr(value, "eqns") else value

    if eqn.primitive.name.startswith(("scatter", "reduce")):
        return eqn
    return eqn.replace(params={name: changed(value) for name, value in eqn.params.items()})


def call_of(function: Callable[..., Sequence[Any]], inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
    """An equation that computes the variables `outputs` from `inputs`."""
    eqn = jax.make_jaxpr(jax.jit(lambda *values: list(function(*values))))(*(atom.aval for atom in inputs)).eqns[-1]
    if (len(eqn.invars), len(eqn.outvars)) != (len(inputs), len(outputs)):
        raise ValueError("the function closes over an array, or gives back one of its inputs")
    return eqn.replace(invars=list(inputs), outvars=list(outputs))


def replaced(body: Any, old: Iterable[Any], new: Sequence[Any]) -> Any:
    """The jaxpr with other equations in place of some."""
    return body.replace(eqns=exchanged(body.eqns, old, new))


def exchanged(eqns: Sequence[Any], old: Iterable[Any], new: Sequence[Any]) -> list[Any]:
    """In an order in which each equation has its inputs. ValueError if there is none."""
    gone = set(map(id, old))
    first = next(i for i, eqn in enumerate(eqns) if id(eqn) in gone)
    eqns = [*eqns[:first], *new, *(eqn for eqn in eqns[first:] if id(eqn) not in gone)]
    makers = {var: i for i, eqn in enumerate(eqns) for var in eqn.outvars}
    waits = [{makers[atom] for atom in variables(eqn.invars) if atom in makers} for eqn in eqns]
    readers = defaultdict(list)
    for i, earlier in enumerate(waits):
        for maker in earlier:
            readers[maker].append(i)
    ready, ordered = [i for i, earlier in enumerate(waits) if not earlier], []
    while ready:
        ordered.append(eqns[done := heapq.heappop(ready)])
        for reader in readers[done]:
            waits[reader].remove(done)
            if not waits[reader]:
                heapq.heappush(ready, reader)
    if len(ordered) < len(eqns):
        raise ValueError("the new equations need their own results")
    return ordered


def variables(atoms: Iterable[Any]) -> list[Any]:
    return [atom for atom in atoms if not is_literal(atom)]


def boundary(body: Any, eqns: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """What some of a jaxpr's equations read from the rest, and what the rest reads from them."""
    own, made = set(map(id, eqns)), {var: None for eqn in eqns for var in eqn.outvars}
    read = {*variables(body.outvars), *(var for e in body.eqns if id(e) not in own for var in variables(e.invars))}
    inputs = dict.fromkeys(var for eqn in eqns for var in variables(eqn.invars) if var not in made)
    return list(inputs), [var for var in made if var in read]


def evaluate(eqn: Any, *operands: Any) -> list[Any]:
    """Its results for these operands, which may be tracers."""
    found = eqn.primitive.get_bind_params(eqn.params)
    functions, params = found if isinstance(found, tuple) else ((), found)
    results = eqn.primitive.bind(*functions, *operands, **params)
    return list(results) if eqn.primitive.multiple_results else [results]


def evaluate_all(eqns: Iterable[Any], values: dict[Any, Any]) -> dict[Any, Any]:
    """Adds their results to `values`, which has their inputs by variable."""
    for eqn in eqns:
        operands = (atom.val if is_literal(atom) else values[atom] for atom in eqn.invars)
        values.update(zip(eqn.outvars, evaluate(eqn, *operands), strict=True))
    return values
