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


def without_refs(jaxpr: Any) -> tuple[Any, Sequence[Any]]:
    """The jaxpr on arrays, and the Refs that it closed over, whose arrays are now its last arguments."""
    from jax._src.interpreters import pxla

    pure, _, mutation = pxla._discharge_refs(jaxpr)
    return pure, mutation.in_mut


def array_in(value: Any) -> Any:
    """What a Ref holds now. Anything else is given back as it is."""
    return getattr(getattr(value, "_refs", value), "_buf", value)
