"""Finds the public call that made some equations. A noted or guessed call counts only if tracing it gives the same."""

from __future__ import annotations

import enum
import importlib
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
from jax._src.interpreters import partial_eval

from ..costs.operations import is_literal, opened
from .noting import Note
from .placement import split_axes
from .syntax import call, spelled_namespace

NAMESPACES = ("jax.nn", "jax.numpy", "jax.numpy.linalg", "jax.random", "jax.scipy.special", "jax.scipy.linalg")
OF_PRIMITIVES = ("jax.lax", "jax.lax.linalg")
MOST_GUESSED_OPERANDS = 3


@dataclass(frozen=True)
class PublicCall:
    text: str
    """With `{0}` for the first operand."""
    operands: list[Any]
    outputs: list[Any]
    length: int
    """How many equations it stands for."""


class _Outline(NamedTuple):
    steps: list[Any]
    """Equal for equations that compute the same from what they read."""
    read: list[Any]
    """Each operand that they do not make themselves, as often as it is read."""


class PublicCalls:
    def __init__(self) -> None:
        self._forms: dict[Note, list[tuple[Any, _Outline]]] = {}

    def noted(self, notes: Iterable[Note], eqns: Sequence[Any], start: int) -> PublicCall | None:
        """The longest of these calls that makes the equations from `start` on."""
        outlines: dict[int, _Outline] = {}
        found = []
        for note in notes:
            for traced, outline in self._forms_of(note):
                ours = eqns[start : start + len(traced.eqns)]
                if len(ours) not in outlines:
                    outlines[len(ours)] = _outline(ours)
                operands = _operands(traced.invars, outline, outlines[len(ours)])
                if operands is not None and (outputs := _outputs(traced, ours)):
                    found.append(PublicCall(note.text, operands, outputs, len(ours)))
        return max(found, key=lambda each: each.length, default=None)

    def guessed(self, name: str, eqns: Sequence[Any], namespaces: Sequence[str] = NAMESPACES) -> PublicCall | None:
        """A call of a function with this name that makes the first of these equations, or several of the first."""
        for namespace in namespaces:
            if name.startswith("_") or not callable(getattr(importlib.import_module(namespace), name, 0)):
                continue
            for operands, options in _ways_to_call(eqns):
                holes = (f"{{{i}}}" for i in range(len(operands)))
                text = call(f"{spelled_namespace(namespace)}.{name}", *holes, **options)
                if found := self.noted([Note(text, tuple(atom.aval for atom in operands))], eqns, 0):
                    return found
        return None

    def _forms_of(self, note: Note) -> list[tuple[Any, _Outline]]:
        if note not in self._forms:
            try:
                self._forms[note] = [(jaxpr, _outline(jaxpr.eqns)) for jaxpr in _traced(note) if jaxpr.eqns]
            except Exception:  # not a way to call it
                self._forms[note] = []
        return self._forms[note]


def _traced(note: Note) -> Iterator[Any]:
    """The jaxprs that the call may have left. It is the very text which is traced, so that the text is verified."""
    source = note.text.format(*(f"xs[{i}]" for i in range(len(note.types))))
    function = eval(compile(f"lambda *xs: {source}", __file__, "eval"), {"jax": jax, "jnp": jax.numpy, "lax": jax.lax})
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        closed, results = jax.make_jaxpr(function, return_shape=True)(*note.types)
    is_sequence = isinstance(results, (tuple, list)) and len(results) == len(closed.out_avals) > 1
    if closed.consts or not (is_sequence or hasattr(results, "shape")):
        return
    yield (whole := opened(closed))
    # Newer releases take out what is not used before they lower.
    yield (pruned := partial_eval.dce_jaxpr(whole, [True] * len(whole.outvars), instantiate=True)[0])
    for jaxpr in (whole, pruned):
        # A jitted function that is called outside any trace is a computation by itself.
        if [(list(eqn.invars), list(eqn.outvars)) for eqn in jaxpr.eqns] == [(jaxpr.invars, jaxpr.outvars)]:
            yield from _nested(jaxpr.eqns[0]) if jaxpr.eqns[0].primitive.name in ("jit", "pjit") else ()


def _operands(inputs: Sequence[Any], traced: _Outline, ours: _Outline) -> list[Any] | None:
    """What our equations read where the traced ones read these inputs, if that is all that they differ in."""
    if traced.steps != ours.steps:
        return None
    given: dict[int, Any] = {}
    for theirs, atom in zip(traced.read, ours.read, strict=True):
        expected = theirs if is_literal(theirs) else given.setdefault(id(theirs), atom)
        if _identity(expected) != _identity(atom) or theirs.aval.shape != atom.aval.shape:
            return None
        if getattr(theirs.aval, "dtype", None) != getattr(atom.aval, "dtype", None):
            return None
    return [given[id(var)] for var in inputs] if given.keys() == set(map(id, inputs)) else None


def _outputs(traced: Any, eqns: Sequence[Any]) -> list[Any]:
    pairs = zip(traced.eqns, eqns, strict=True)
    ours = {id(a): b for theirs, eqn in pairs for a, b in zip(theirs.outvars, eqn.outvars, strict=True)}
    return [ours[id(var)] for var in traced.outvars] if all(id(var) in ours for var in traced.outvars) else []


def _identity(atom: Any) -> Any:
    return str(atom.val) if is_literal(atom) else id(atom)


def _ways_to_call(eqns: Sequence[Any]) -> Iterator[tuple[list[Any], dict[str, Any]]]:
    made = {var for eqn in eqns for var in eqn.outvars}
    read = list(dict.fromkeys(a for eqn in eqns for a in eqn.invars if not is_literal(a) and a not in made))
    shapes = dict.fromkeys(var.aval.shape for eqn in (eqns[0], eqns[-1]) for var in eqn.outvars[:1])
    counts = range(1, min(len(read), MOST_GUESSED_OPERANDS) + 1)
    for operands in (list(eqns[0].invars), *(read[:count] for count in counts)):
        yield operands, {}
        yield from ((operands, {"axis": axis}) for axis in range(len(operands[0].aval.shape) if operands else 0))
        yield from ((operands, {"shape": shape}) for shape in shapes)


def _nested(eqn: Any) -> list[Any]:
    return [getattr(value, "jaxpr", value) for value in eqn.params.values() if hasattr(value, "eqns")]


def _is_plain(parameter: Any) -> bool:
    """A tolerance prints as its address, so a call that has one is never taken for another."""
    return isinstance(parameter, (int, float, tuple, enum.Enum)) or type(parameter).__name__ == "Tolerance"


def _outline(eqns: Sequence[Any]) -> _Outline:
    made: dict[int, tuple[int, int]] = {}
    outline = _Outline([], [])
    for step, eqn in enumerate(eqns):
        outline.read.extend(atom for atom in eqn.invars if id(atom) not in made)
        inside = list(map(_closed_outline, _nested(eqn)))
        plain = {} if inside else {key: str(value) for key, value in eqn.params.items() if _is_plain(value)}
        types = [(var.aval.shape, str(getattr(var.aval, "dtype", "")), split_axes(var.aval)) for var in eqn.outvars]
        outline.steps.append((eqn.primitive.name, [made.get(id(atom)) for atom in eqn.invars], plain, inside, types))
        made.update((id(var), (step, position)) for position, var in enumerate(eqn.outvars))
    return outline


def _closed_outline(jaxpr: Any) -> Any:
    steps, read = _outline(jaxpr.eqns)
    positions = {id(var): position for position, var in enumerate(jaxpr.invars)}
    return steps, [str(atom.val) if is_literal(atom) else positions.get(id(atom)) for atom in read]
