"""When two results are the same but for rounding. No number is judged by the size of a mask or an outlier."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

# What float32 loses when XLA fuses or reorders the operations of a long computation.
TOLERANCE = 2e-4
# An element near zero is often a difference of larger ones, and has their error. It is given the tolerance of the
# element at this quantile of those that differ, which is so low that no mask or outlier can set it.
SMALL_ELEMENT = 0.1
# In an image or a gradient, small elements are sums of large terms, and have the error of the largest. That is
# allowed as long as this share of the elements that differ are still right to this share of themselves.
MOST_ELEMENTS, ROUGH_TOLERANCE = 0.9, 0.01
# "The largest" is looked for among neighbours in size, and a jump of this factor ends the search. So a mask of -1e9
# does not set the tolerance of logits near 1.
JUMP_IN_SIZE = 10
# It also counts as at most this many times the median, so that the small half of a wide spectrum is still compared.
MOST_OVER_MEDIAN = 100
# With fewer, one unit in a printed number's last place is a real change.
DIGITS_TO_ROUND = 3
# A few runs show only a part of a number's noise, so their range is widened by this many times its width.
NOISE_MARGIN = 2
NUMBER = re.compile(r"(-?\d+)(?:\.(\d*))?(?:[eE]([-+]?\d{1,3})(?!\d))?")
# A patch moves lines, and each run has its own addresses.
INCIDENTAL = re.compile(r"(?<=\.py:)\d+|(?<=\.py\", line )\d+|(?<= at 0x)[0-9a-f]+")
Array = Any


@dataclass(frozen=True)
class Result:
    """A stream, a file or a value, as the probe took it apart."""

    text: str
    arrays: Sequence[Array] = ()

    @classmethod
    def load(cls, path: Path) -> "Result":
        with np.load(path) as stored:
            text, *arrays = stored.values()
        return cls(INCIDENTAL.sub("", text.tobytes().decode()), arrays)


def difference(ours: Sequence[Result], theirs: Result) -> str | None:
    """Where `theirs` leaves what one or more runs of the original gave; None if it does not."""
    if any(_shapes(each) != _shapes(theirs) for each in ours):
        return "its arrays have other shapes"
    lines = [each.text.split("\n") for each in (*ours, theirs)]
    for *old, new in zip(*lines, strict=False):
        if new not in old and not _lines_agree(old, new):
            return f"{_quoted(old[0], new)} becomes {_quoted(new, old[0])}"
    if len(lines[-1]) not in map(len, lines[:-1]) or len(lines[-1]) != min(map(len, lines)):
        return f"{len(lines[0]):,} lines become {len(lines[-1]):,}"
    for *old, new in zip(*(each.arrays for each in (*ours, theirs)), strict=True):
        for old_part, new_part in _real_parts(old, new):
            if (index := _first_outside(old_part, new_part)) is not None:
                return f"{old[0].flat[index]:.7g} becomes {new.flat[index]:.7g}"
    return None


def has_steady_number(one: Result, other: Result) -> bool:
    """Whether any number is the same in both."""
    arrays = zip(one.arrays, other.arrays, strict=False)
    lines = zip(one.text.split("\n"), other.text.split("\n"), strict=False)
    numbers = (pair for old, new in lines for pair in zip(_figures(old), _figures(new), strict=False))
    return any(a.size and np.array_equal(a, b) for a, b in arrays) or any(a == b for a, b in numbers)


def _figures(line: str) -> list[str]:
    """Its words that have a digit, so that the 0 of `0:07` is not one by itself."""
    return [word for word in line.split() if NUMBER.search(word)]


def _shapes(result: Result) -> list[tuple[int, ...]]:
    return [array.shape for array in result.arrays]


def _lines_agree(old: Sequence[str], new: str) -> bool:
    # NumPy pads the numbers of an array to the widest.
    words = {"".join(NUMBER.sub("#", line).split()) for line in (*old, new)}
    numbers = zip(*(NUMBER.finditer(line) for line in (*old, new)), strict=False)
    return len(words) == 1 and all(_numbers_agree(before, after) for *before, after in numbers)


def _numbers_agree(old: Sequence[re.Match[str]], new: re.Match[str]) -> bool:
    if all(number[2] is None and number[3] is None for number in (*old, new)):
        return _is_near([_whole(number[0]) for number in old], _whole(new[0]), 0)
    values = [float(number[0]) for number in old]
    return _is_near(values, float(new[0]), max(TOLERANCE * abs(values[0]), min(_rounding(old[0]), _rounding(new))))


def _is_near(old: Sequence[float], new: float, rounding: float) -> bool:
    allowed = rounding + NOISE_MARGIN * (max(old) - min(old))
    return min(old) - allowed <= new <= max(old) + allowed


def _whole(digits: str) -> int:
    """Python refuses to read one of thousands of digits, which is then no quantity but a token."""
    return int(digits) if len(digits) < 1000 else hash(digits)


def _rounding(number: re.Match[str]) -> float:
    """How far it moves if it is rounded the other way."""
    whole, decimals, exponent = number.groups("")
    if len((whole + decimals).lstrip("-0")) < DIGITS_TO_ROUND:
        return 0.0
    return float(f"1.01e{int(exponent or 0) - len(decimals)}")


def _real_parts(old: Sequence[Array], new: Array) -> Iterator[tuple[Array, Array]]:
    for part in (np.real, np.imag) if np.iscomplexobj(new) else (np.asarray,):
        yield np.stack([part(each).ravel() for each in old]), part(new).ravel()


def _first_outside(old: Array, new: Array) -> int | None:
    """`old` has a row for each run."""
    (differing,) = np.nonzero(~((old == new) | (old != old) & (new != new)).any(axis=0))
    if not differing.size:
        return None
    is_exact = new.dtype.kind != "f"
    old, new = old[:, differing].astype(float), new[differing].astype(float)
    with np.errstate(invalid="ignore", over="ignore"):
        low, high, size = old.min(axis=0), old.max(axis=0), np.abs(old[0])
        small = np.quantile(np.unique(size), SMALL_ELEMENT, method="lower")
        excess = np.maximum(low - new, new - high) - NOISE_MARGIN * (high - low)
        scale = np.zeros_like(size) if is_exact else np.maximum(size, small)
        if np.mean(excess < ROUGH_TOLERANCE * scale) >= MOST_ELEMENTS:
            largest = np.minimum(_largest_below_a_jump(scale), MOST_OVER_MEDIAN * np.nanmedian(scale))
            scale = np.maximum(scale, largest)
        is_within = excess < TOLERANCE * scale
    return None if is_within.all() else int(differing[is_within.argmin()])


def _largest_below_a_jump(sizes: Array) -> Array:
    """For each, the last before the next jump in size: [1, 3, 20, 1e9] gives [20, 20, 20, 1e9]."""
    levels = np.unique(sizes)
    tops = levels[np.append(~(levels[1:] <= JUMP_IN_SIZE * levels[:-1]), True)]
    return tops[np.searchsorted(tops, sizes)]


def _quoted(line: str, other: str) -> str:
    """The part of a long line around where it differs."""
    at = next((index for index, pair in enumerate(zip(line, other, strict=False)) if pair[0] != pair[1]), 0)
    return repr(line[max(0, at - 40) : at + 40].strip())
