"""A mark says of one element of an array what it has to do with a NaN or an infinity, and where that began."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import numpy as np

from ..lift import structures
from ..ownership import is_users

# The low bits of a mark's code hold its serial number, and the high bits its rank.
SERIAL_BITS = 24


@dataclass(frozen=True)
class Site:
    """Where an operation stands in the program. All that one of jax's own functions does has the site of its call."""

    frames: tuple[tuple[Any, int], ...] = ()
    """The user's, innermost first, as code and instruction."""
    function: str = ""
    """That function of jax's."""
    in_derivative: bool = False
    in_backward_pass: bool = False
    eqn: Any = field(default=None, compare=False)
    run: Any = field(default=None, compare=False)

    def of(self, eqn: Any) -> Site:
        """That of an equation inside this one."""
        transforms = {part.name for part in eqn.source_info.name_stack.stack if type(part).__name__ == "Transform"}
        inner = replace(
            self,
            in_derivative=self.in_derivative or "jvp" in transforms,
            in_backward_pass=self.in_backward_pass or "transpose" in transforms,
        )
        if self.function:
            return replace(inner, eqn=self.eqn or eqn)
        function = eqn.params["name"] if structures.is_in_jax(eqn) else ""
        return replace(inner, frames=users_frames(eqn.source_info.traceback) or self.frames, function=function, eqn=eqn)

    @property
    def call(self) -> tuple[tuple[Any, int], ...]:
        """Equal for all that jax or a library does for one call in the user's code."""
        return self.frames[:1]


def users_frames(traceback: Any) -> tuple[tuple[Any, int], ...]:
    frames = zip(*traceback.raw_frames(), strict=True) if traceback else ()
    return tuple((code, instruction) for code, instruction in frames if is_users(code.co_filename))


class Kind(enum.IntEnum):
    """Where several meet in one element, the highest goes on."""

    MASKED_ZERO = enum.auto()
    """The zero that the derivative of a `where` gives to the side that was not taken."""
    GIVEN_INFINITY = enum.auto()
    """The program wrote it, or its data has it."""
    TESTED = enum.auto()
    """The answer of a test such as `isnan`. If that only chooses between floats, it is a mask."""
    HIDDEN = enum.auto()
    """It is finite, but was computed from one that is not, as by `argmax`."""
    INFINITY = enum.auto()
    GIVEN_NAN = enum.auto()
    NAN = enum.auto()


@dataclass(frozen=True)
class Origin:
    primitive: str = ""
    site: Site = Site()
    given: Kind | None = None
    """What the primitive was given, unless its inputs were finite."""
    masked_in_value: bool = False
    """A `where` keeps it out of a function's value, but not out of the gradient."""

    @property
    def is_a_gap(self) -> bool:
        """It only stands where the data has a NaN, which the program may yet test for and leave out."""
        return self.given is Kind.GIVEN_NAN and not self.masked_in_value


@dataclass(frozen=True)
class Mark:
    kind: Kind
    origin: Origin = Origin()
    hides_a_nan: bool = False

    @property
    def is_a_fault(self) -> bool:
        """If it reaches something."""
        return self.kind in (Kind.TESTED, Kind.HIDDEN, Kind.INFINITY, Kind.NAN)

    @property
    def may_be_meant(self) -> bool:
        """A gap in the data, or the logarithm of a probability of 0, or a sum of masks."""
        if self.is_of_a_nan:
            return self.origin.is_a_gap
        return self.origin.primitive == "log" or self.origin.given is not None

    @property
    def is_of_a_nan(self) -> bool:
        return self.hides_a_nan or self.kind in (Kind.NAN, Kind.GIVEN_NAN)


class Marked(NamedTuple):
    value: Any
    codes: Any = None
    """For each element the code of its mark, or 0. None if none has one. Each that is not finite has one."""

    @property
    def all_codes(self) -> Any:
        return np.zeros(np.shape(self.value), np.int32) if self.codes is None else self.codes


def marked(value: Any, codes: Any) -> Marked:
    return Marked(value, np.asarray(codes, np.int32) if np.any(codes) else None)


class Codes:
    """Numbers the marks, so that of two codes the larger has the higher kind, or else is the older."""

    def __init__(self) -> None:
        self._codes: dict[Mark | None, int] = {None: 0}
        self._marks: dict[int, Mark] = {}

    def of(self, mark: Mark | None) -> int:
        if mark and mark not in self._codes:
            rank = 4 * mark.kind + 2 * mark.origin.masked_in_value + (not mark.origin.is_a_gap)
            self._codes[mark] = code = (rank + 1 << SERIAL_BITS) - len(self._codes)
            self._marks[code] = mark
        return self._codes[mark]

    def mark(self, code: int) -> Mark | None:
        return self._marks.get(int(code))

    def faults(self, array: Marked) -> set[Mark]:
        found = () if array.codes is None else map(self.mark, np.unique(array.codes))
        return {mark for mark in found if mark and mark.is_a_fault}

    @property
    def has_met_any(self) -> bool:
        return bool(self._marks)

    def given(self, value: Any) -> Marked:
        """A value that no computation that was seen has made."""
        if is_finite(value):
            return Marked(value)
        nans, infinities = odd_elements(value)
        nan, infinity = self.of(Mark(Kind.GIVEN_NAN)), self.of(Mark(Kind.GIVEN_INFINITY))
        return marked(value, np.select([nans, infinities], [nan, infinity]))


def are(codes: Any, *kinds: Kind) -> Any:
    return np.isin(np.asarray(codes) >> SERIAL_BITS + 2, kinds)


def is_float(value: Any) -> bool:
    """Of a value or its type."""
    if isinstance(value, (float, complex)):
        return True
    return hasattr(value, "dtype") and jax.dtypes.issubdtype(value.dtype, np.inexact)


def is_finite(value: Any) -> bool:
    return not is_float(value) or bool(np.isfinite(np.asarray(value)).all())


def odd_elements(value: Any) -> tuple[Any, Any]:
    """Where it is NaN, and where it is infinite."""
    array = np.asarray(value) if is_float(value) else np.zeros(np.shape(value), np.float16)
    nans = np.isnan(array)
    return nans, np.isinf(array) & ~nans


def zeros(value: Any) -> Any:
    return np.asarray(value) == 0 if is_float(value) else np.zeros(np.shape(value), bool)
