"""Numbers that were seen at two values of the knob, and so can be written in terms of it."""

import re
from dataclasses import dataclass, replace

from reducer.program import knob
from reducer.program.values import Value

WHOLE_NUMBER = re.compile(r"-?\d+")


class Derived(int):
    """Counts as the number that was seen, and prints as the expression that gives it."""

    text: str

    def __repr__(self) -> str:
        return self.text


class NotDerivable(ValueError):
    """It changes with the knob in a way that two sizes cannot tell."""


@dataclass(frozen=True)
class TwoSizes:
    name: str
    here: int
    lower: int

    def number(self, here: int, lower: int) -> int:
        if here == lower:
            return here
        factor, rest = divmod(here - lower, self.here - self.lower)
        offset, derived = here - factor * self.here, Derived(here)
        # A line through two points of a square or a power starts far below zero.
        if not rest and factor > 0 and (offset >= 0 or factor == 1 or offset == -1 and self.lower > 1):
            derived.text = knob.spelled(self.name, factor, offset)
        elif 0 < lower < here and self.here % here == 0 and self.lower * here == self.here * lower:
            derived.text = f"{self.name} // {self.here // here}"
        else:
            raise NotDerivable
        return derived

    def value(self, here: Value, lower: Value) -> Value:
        try:
            return here if here == lower else self._value(here, lower)
        except NotDerivable:
            return replace(here, follows_knob=True)

    def _value(self, here: Value, lower: Value) -> Value:
        if (here.kind, here.keys) != (lower.kind, lower.keys):
            raise NotDerivable
        if here.kind == "plain":
            return here if here.family == "f" else replace(here, expression=self._text(here.source, lower.source))
        if here.kind == "array":
            return self._array(here, lower)
        length = self.number(here.length, lower.length)
        # The longer of two lists is told by its first part, and only if the others are like it.
        others = lower.parts if here.length == lower.length else lower.parts[:1] * len(here.parts)
        if len(others) != len(here.parts):
            raise NotDerivable
        return replace(here, length=length, parts=tuple(map(self.value, here.parts, others)))

    def _text(self, here: str, lower: str) -> str:
        """Of an integer or a range."""
        if not here.startswith(("range", *"-0123456789")) or WHOLE_NUMBER.split(here) != WHOLE_NUMBER.split(lower):
            raise NotDerivable
        others = iter(WHOLE_NUMBER.findall(lower))
        return WHOLE_NUMBER.sub(lambda found: repr(self.number(int(found[0]), int(next(others)))), here)

    def _array(self, here: Value, lower: Value) -> Value:
        if here.family == "i" and here.high is not None and lower.high is not None:
            if not here.shape and here.high != lower.high:
                raise NotDerivable
            if here.structure != "sorted":
                here = replace(here, low=min(here.low or 0, lower.low or 0), high=min(here.high, lower.high))  # indices
        if len(here.shape) == len(lower.shape):
            return replace(here, shape=tuple(map(self.number, here.shape, lower.shape)))
        if len({*here.shape, *lower.shape}) > 1:
            raise NotDerivable
        return replace(here, rank=self.number(len(here.shape), len(lower.shape)))
