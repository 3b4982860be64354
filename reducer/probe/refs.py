"""A computation that writes to Refs, seen as one that takes their arrays and gives the new ones after its results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


def written_by(executor: Any, args: Sequence[Any]) -> list[Any]:
    """The arrays that a run put into its Refs. jax leaves them out of the run's results."""
    if not (mutation := getattr(executor, "mut", None)):
        return []
    inputs = [*(arg for i, arg in enumerate(args) if i in executor.kept_var_idx), *mutation.in_mut]
    return [array_in(inputs[i]) for i in mutation.out_mut if i is not None]


def has_refs(jaxpr: Any) -> bool:
    from jax._src import core, state

    return any(isinstance(effect, (state.RefEffect, core.InternalMutableArrayEffect)) for effect in jaxpr.effects)


def without_refs(jaxpr: Any) -> Any:
    """The Refs that it closed over become its last arguments. Newer releases have done this before they lower."""
    from jax._src.interpreters import pxla

    return pxla._discharge_refs(jaxpr)[0]


def array_in(value: Any) -> Any:
    """What a Ref holds now. Anything else is given back as it is."""
    return getattr(getattr(value, "_refs", value), "_buf", value)
