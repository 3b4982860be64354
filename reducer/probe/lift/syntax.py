"""Pieces of Python source: numbers, dtypes, calls, and operands that know when they need parentheses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import jax
import numpy as np

from .graph import Value


class Precedence(IntEnum):
    COMPARISON = 1
    OR = 2
    XOR = 3
    AND = 4
    SHIFT = 5
    SUM = 6
    PRODUCT = 7
    UNARY = 8
    POWER = 9
    ATOM = 10


@dataclass(frozen=True)
class Expression:
    text: str
    precedence: int = Precedence.ATOM

    def __str__(self) -> str:
        return self.text

    def binding(self, precedence: int) -> str:
        """The text, in parentheses unless it binds at least this tightly."""
        return self.text if self.precedence >= precedence else f"({self.text})"


@dataclass(frozen=True)
class Operand:
    """An op's input. A literal is written as a bare number only where jax would give that the right dtype."""

    value: Value
    expression: Expression

    def __str__(self) -> str:
        return self.expression.text

    @property
    def array(self) -> str:
        """Source that can take a method or a subscript."""
        return typed_number(self.value).text if self.value.is_literal else self.expression.binding(Precedence.ATOM)

    @property
    def promoted(self) -> Expression:
        """Source for a place where another array supplies the dtype."""
        literal = self.value.literal
        if literal is None or (isinstance(literal, int) and not -(2**31) <= literal < 2**31):
            return self.expression
        return number(self.value)


def is_default_dtype(dtype: str, kinds: Sequence[type] = (bool, int, float, complex)) -> bool:
    return any(jax.dtypes.canonicalize_dtype(kind).name == dtype for kind in kinds)


def dtype_source(dtype: Any) -> str:
    return "bool" if str(dtype) == "bool" else f"jnp.{dtype}"


def _float_source(real: float, dtype: str) -> str:
    if not math.isfinite(real):
        return repr(real).replace("inf", "jnp.inf").replace("nan", "jnp.nan")
    if dtype in ("float64", "complex128"):
        return repr(real)
    # The fewest digits that give the same number at this precision.
    return repr(float(str(np.float32(real))))


def number(value: Value) -> Expression:
    literal = value.literal
    if isinstance(literal, complex):
        text = f"complex({_float_source(literal.real, value.dtype)}, {_float_source(literal.imag, value.dtype)})"
    else:
        text = _float_source(literal, value.dtype) if isinstance(literal, float) else repr(literal)
    return Expression(text, Precedence.UNARY if text.startswith("-") else Precedence.ATOM)


def typed_number(value: Value) -> Expression:
    constructor = "array" if value.dtype == "bool" else value.dtype
    return Expression(f"jnp.{constructor}({number(value)})")


def literal_source(value: Value) -> Expression:
    return number(value) if is_default_dtype(value.dtype) else typed_number(value)


def source(item: Any) -> str:
    """Strings are source already; tuples and lists may hold operands and numpy's numbers."""
    if isinstance(item, list):
        return f"[{', '.join(map(source, item))}]"
    if isinstance(item, tuple):
        return f"({', '.join(map(source, item))}{',' * (len(item) == 1)})"
    return str(item)


def call(function: str, *arguments: Any, **keywords: Any) -> str:
    """A call that leaves out the keywords that are None."""
    named = [f"{key}={source(item)}" for key, item in keywords.items() if item is not None]
    return f"{function}({', '.join([*map(source, arguments), *named])})"


def unless(default: Any, item: Any) -> Any:
    return None if item == default else item


def unless_all(default: Any, items: Sequence[Any] | None) -> tuple[Any, ...] | None:
    return None if items is None or all(item == default for item in items) else tuple(items)


def one_or_tuple(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else tuple(items)


def spelled_namespace(module: str) -> str:
    return module.replace("jax.numpy", "jnp").replace("jax.lax", "lax")


def quoted(text: str) -> str:
    return f'"{text}"'
