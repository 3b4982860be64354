"""The form of a computation between jaxpr and source. Unlike a jaxpr, a block may use values from around it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from .sites import Site


class Unliftable(Exception):
    """The computation uses a primitive that has no public spelling."""

    def __init__(self, primitive: str) -> None:
        super().__init__(f"the primitive `{primitive}` has no public spelling in jax")


@dataclass(eq=False)
class Value:
    shape: tuple[int, ...]
    dtype: str
    literal: bool | int | float | complex | None = None
    producer: Op | None = field(default=None, repr=False)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_literal(self) -> bool:
        return self.literal is not None

    @property
    def is_key(self) -> bool:
        return self.dtype.startswith("key<")

    @property
    def is_integer(self) -> bool:
        return self.dtype.startswith(("int", "uint"))

    @property
    def is_unsigned(self) -> bool:
        return self.dtype.startswith("uint")

    def made_by(self, *names: str) -> Op | None:
        return self.producer if self.producer and self.producer.name in names else None


@dataclass(eq=False)
class Op:
    """A primitive, or a simpler form of one. A scan's inputs and outputs start with `params["carries"]` carries."""

    name: str
    inputs: list[Value]
    outputs: list[Value]
    params: dict[str, Any] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    site: Site = Site()

    def __post_init__(self) -> None:
        for output in self.outputs:
            output.producer = self

    @property
    def output(self) -> Value:
        return self.outputs[0]


@dataclass(eq=False)
class Block:
    parameters: list[Value]
    ops: list[Op]
    results: list[Value]


def value_like(aval: Any) -> Value:
    dtype = getattr(aval, "dtype", jax.dtypes.float0)
    # Tokens and the tangents of integers hold nothing, so any placeholder will do.
    name = "bool" if dtype == jax.dtypes.float0 else str(dtype)
    return Value(tuple(int(size) for size in getattr(aval, "shape", ())), name)


def scalar(number: Any, dtype: str) -> Value:
    return Value((), dtype, literal=np.asarray(number).astype(dtype).item())


def without(items: Sequence[Any], positions: Sequence[int]) -> list[Any]:
    dropped = set(positions)
    return [item for position, item in enumerate(items) if position not in dropped]


def unbroadcast(value: Value) -> Value:
    broadcast = value.made_by("broadcast")
    return broadcast.inputs[0] if broadcast else value
