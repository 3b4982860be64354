"""Lets a computation that reads and writes Refs be watched like one that takes and gives arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jax._src.interpreters import pxla


def is_ref(value: Any) -> bool:
    return type(value).__name__ in ("Ref", "ArrayRef", "MutableArray")


def buffer_of(value: Any) -> Any:
    """A Ref's array. It stays the same object when a run writes to it."""
    return getattr(value, "_refs", value)._buf if is_ref(value) else value


def as_pure(jaxpr: Any) -> tuple[Any, Sequence[Any]]:
    """A jaxpr without Refs, and those that it closed over.

    These follow the other arguments, and the new contents of all Refs follow the results.
    """
    if any(map(is_ref, jaxpr.consts)) or any("Ref" in type(aval).__name__ for aval in jaxpr.in_avals):
        pure, _, mutation = pxla._discharge_refs(jaxpr)
        return pure, mutation.in_mut
    if any(type(effect).__name__ == "InternalMutableArrayEffect" for effect in jaxpr.effects):
        return pxla._discharge_internal_refs(jaxpr), ()
    return jaxpr, ()
