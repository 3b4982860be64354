"""Finds the public function that made some equations. A guess counts only if tracing it gives the same ones."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax

from ..costs.operations import is_literal

NAMESPACES = ("jax.nn", "jax.numpy", "jax.numpy.linalg", "jax.random", "jax.scipy.special", "jax.scipy.linalg")
OF_PRIMITIVES = ("jax.lax", "jax.lax.linalg")
SHORT = {"jax.numpy": "jnp", "jax.lax": "lax"}
MOST_OPERANDS = 3


@dataclass(frozen=True)
class PublicCall:
    function: str
    operands: list[Any]
    options: dict[str, Any]
    outputs: list[Any]
    length: int
    """How many equations it stands for."""


class PublicCalls:
    def __init__(self) -> None:
        self._traced: dict[Any, Any] = {}

    def find(self, name: str, eqns: Sequence[Any], namespaces: Sequence[str] = NAMESPACES) -> PublicCall | None:
        """A call of a function with this name that makes the first of these equations, or several of the first."""
        for namespace in namespaces:
            if name.startswith("_") or not callable(function := getattr(importlib.import_module(namespace), name, 0)):
                continue
            for operands, options in _ways_to_call(eqns):
                traced = self._trace(function, operands, options)
                length = len(traced.eqns) if traced else 0
                if length and _outline(traced.eqns, traced.invars) == _outline(eqns[:length], operands):
                    theirs = (var for eqn in traced.eqns for var in eqn.outvars)
                    ours = dict(zip(theirs, (var for eqn in eqns[:length] for var in eqn.outvars), strict=True))
                    if all(not is_literal(var) and var in ours for var in traced.outvars):
                        spelled = spelled_namespace(namespace)
                        return PublicCall(
                            f"{spelled}.{name}", operands, options, [*map(ours.get, traced.outvars)], length
                        )
        return None

    def _trace(self, function: Any, operands: list[Any], options: dict[str, Any]) -> Any:
        key = (function, *(atom.aval for atom in operands), *options.items())
        if key not in self._traced:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("error")
                    closed = jax.make_jaxpr(lambda *xs: function(*xs, **options))(*(atom.aval for atom in operands))
                self._traced[key] = None if closed.consts else closed.jaxpr
            except Exception:  # not a way to call it
                self._traced[key] = None
        return self._traced[key]


def spelled_namespace(namespace: str) -> str:
    return next((namespace.replace(*short) for short in SHORT.items() if short[0] in namespace), namespace)


def _ways_to_call(eqns: Sequence[Any]) -> Iterator[tuple[list[Any], dict[str, Any]]]:
    made = {var for eqn in eqns for var in eqn.outvars}
    read = list(dict.fromkeys(a for eqn in eqns for a in eqn.invars if not is_literal(a) and a not in made))
    shapes = dict.fromkeys(var.aval.shape for eqn in (eqns[0], eqns[-1]) for var in eqn.outvars[:1])
    for operands in (list(eqns[0].invars), *(read[:count] for count in range(1, min(len(read), MOST_OPERANDS) + 1))):
        yield operands, {}
        yield from ((operands, {"axis": axis}) for axis in range(len(operands[0].aval.shape) if operands else 0))
        yield from ((operands, {"shape": shape}) for shape in shapes)


def _outline(eqns: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
    """Equal for equations that compute the same from these inputs."""
    numbers: dict[int, Any] = {}
    for position, atom in enumerate(inputs):
        numbers.setdefault(id(atom), ("input", position))
    outline: list[Any] = []
    for eqn in eqns:
        operands = [numbers.get(id(atom)) or (str(atom.val) if is_literal(atom) else None) for atom in eqn.invars]
        plain = {key: str(value) for key, value in eqn.params.items() if isinstance(value, (int, float, tuple))}
        nested = [getattr(value, "jaxpr", value) for value in eqn.params.values() if hasattr(value, "eqns")]
        inside = [_outline(jaxpr.eqns, jaxpr.invars) for jaxpr in nested]
        types = [(var.aval.shape, str(var.aval.dtype)) for var in eqn.outvars if hasattr(var.aval, "dtype")]
        outline.append((eqn.primitive.name, operands, {} if nested else plain, inside, types))
        numbers.update((id(var), (len(outline), position)) for position, var in enumerate(eqn.outvars))
    return outline
