"""Newer releases write `checkpoint` and `custom_vjp` as one primitive, whose parameter is an object that says which."""

from __future__ import annotations

from typing import Any

PLAIN_NAMES = {"RematTraced": "checkpoint", "CheckpointName": "name"}


def _object_of(eqn: Any) -> Any:
    return next(iter(eqn.params.values())) if eqn.primitive.name == "call_hi_primitive" else None


def plain_form(eqn: Any) -> tuple[str, dict[str, Any]]:
    """The name and the parameters that older releases give it."""
    found = _object_of(eqn)
    name = PLAIN_NAMES.get(type(found).__name__)
    return (name, dict(found.params)) if name else (eqn.primitive.name, dict(eqn.params))


def has_a_derivative_of_its_own(eqn: Any) -> bool:
    """A `custom_vjp`, or a high-level primitive that a program or a library defines."""
    kind = type(_object_of(eqn))
    return kind.__name__ == "CustomVJPTraced" or kind is not type(None) and not kind.__module__.startswith("jax.")
