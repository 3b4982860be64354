"""The oracles for what is wrong rather than slow: `error`, `nan` and `mismatch`."""

import fnmatch
import math
import re
from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from oracles.api import Needs, Oracle, Verdict
from oracles.coverage import has_the_same_inputs, paired, why_not_comparable
from oracles.gaps import Gap, widest
from oracles.measurement import Fault, Measurement, Result, Sides

BRACKETED = re.compile(r"\w*\[[^\[\]]*\]|\([^()]*\)|\{[^{}]*\}")
# Quotes, and words with a digit or a mark that no English word has.
PARTICULARS = re.compile(r"""(?<!\w)(['"`]).*?\1|\S*(?:[\d_/%@=]|\w\.\w)\S*""")
ANY_NAME = "*"
# What the tool puts in place of a string or a name, which may have been any number of words.
STAND_IN = re.compile("[b-z]")
FOR_ASSERTIONS = "Say what is wrong with the value: --oracle nan, or --oracle 'mismatch(f, g)'."


class Wrong(Oracle):
    @abstractmethod
    def headline(self, sides: Sides) -> str:
        """What was found, with nothing of the program's in it."""

    def detail(self, sides: Sides) -> str:
        """A message, or two values. These may be private."""
        return ""

    def unfit(self, sides: Sides) -> str:
        """Why it cannot judge this program, and what to do, as the rest of a sentence about the program."""
        return ""


@dataclass(frozen=True)
class Fails(Wrong):
    text: str = ""
    needs = Needs(focus="error")

    def judge(self, sides: Sides) -> Verdict:
        fault = sides.b.fault
        return Verdict(fault is not None and self.text in f"{fault.what}: {fault.message}")

    def slide(self, original: Sides, candidate: Sides) -> str | None:
        was, now = original.b.fault, candidate.b.fault
        if not (was and now):
            return None
        if now.is_a_check:
            return "it raises the error itself"
        is_same = (was.what, was.where) == (now.what, now.where) and _has_the_same_words(was, now)
        return None if is_same else f"it fails otherwise: {now.what}: {_gist(now)}"

    def is_another_on_this_release(self, original: Measurement, other: Measurement) -> bool:
        """Between releases, a private function may be renamed, or a message reworded."""
        was, now = original.fault, other.fault
        return bool(
            was and now and (was.what != now.what or was.where != now.where and not _has_the_same_words(was, now))
        )

    def unfit(self, sides: Sides) -> str:
        if (fault := sides.b.fault) and fault.is_a_check:
            check = f"a check of its own ({fault.what}: {_gist(fault)})"
            return f"fails {check}, which any wrong value would keep failing. {FOR_ASSERTIONS}"
        return ""

    def headline(self, sides: Sides) -> str:
        if not (fault := sides.b.fault):
            return "no error"
        return (
            f"`{fault.what}`"
            + f" in `{fault.where}`" * bool(fault.where)
            + f", while {fault.phase}" * bool(fault.phase)
        )

    def detail(self, sides: Sides) -> str:
        return re.sub(r"\w+://\S*\w", "...", _gist(sides.b.fault)) if sides.b.fault else ""

    def __str__(self) -> str:
        return f"error~{self.text}" if self.text else "error"


def _gist(fault: Fault) -> str:
    """The first line, or of a callback's traceback the last."""
    first, *rest = fault.message.strip().splitlines() or [""]
    return rest[-1] if rest and "Traceback" in first else first


def _has_the_same_words(one: Fault, other: Fault) -> bool:
    ours, theirs = _wording(one), _wording(other)
    if len(ours) == len(theirs) and all(x == y or ANY_NAME in (x, y) for x, y in zip(ours, theirs, strict=True)):
        return True
    pattern = "".join("*" if STAND_IN.fullmatch(word) else f"{word} " for word in theirs)
    return any(map(STAND_IN.fullmatch, theirs)) and fnmatch.fnmatchcase("".join(f"{word} " for word in ours), pattern)


def _wording(fault: Fault) -> list[str]:
    """The message without its numbers and names."""
    text = _gist(fault)
    while BRACKETED.search(text):
        text = BRACKETED.sub(" ", text)
    return [ANY_NAME if word in fault.names else word for word in re.findall(r"\w+", PARTICULARS.sub(" ", text))]


@dataclass(frozen=True)
class MakesNan(Wrong):
    needs = Needs(focus="nan")

    def judge(self, sides: Sides) -> Verdict:
        return Verdict(sides.b.fault is not None)

    def slide(self, original: Sides, candidate: Sides) -> str | None:
        was, now = original.b.fault, candidate.b.fault
        return f"it is made by `{now.what}`" if was and now and was.what != now.what else None

    def headline(self, sides: Sides) -> str:
        if not (fault := sides.b.fault):
            return "no NaN or infinity that reaches anything"
        given = "a given NaN" if fault.from_nan else "a given infinity" if fault.from_infinity else "finite inputs"
        masked = "`where` masks in the value but not in the gradient"
        if fault.masked_in_value and (fault.from_nan or fault.from_infinity):
            return f"NaN from {given} that {masked}"
        parts = [f"{fault.becomes} that began in `{fault.what}`", f"from {given}"]
        if fault.masked_in_value:
            parts.append(f"which {masked}")
        elif fault.in_derivative:
            parts.append("in a derivative")
        if fault.is_hidden:
            parts.append("hidden in a finite result")
        return ", ".join(parts)

    def __str__(self) -> str:
        return "nan"


class Difference(NamedTuple):
    gap: Gap
    ours: Result
    theirs: Result


@dataclass(frozen=True)
class Mismatch(Wrong):
    """Between two callables, or without any, between the sides."""

    calls: tuple[str, ...] = ()
    tolerance: float | None = None
    are_two_forms: bool = False
    """The callables are one function before and after a change, so what sets them apart is the answer."""

    @property
    def needs(self) -> Needs:  # type: ignore[override]
        return Needs(focus="mismatch", calls=self.calls, two_sides=not self.calls)

    def difference(self, sides: Sides) -> Difference | None:
        """Of the sides: in the first computation that gives other results for the same inputs, or else the widest."""
        if self.calls:
            pairs = [sides.b.results] if sides.b.results else []
        else:
            pairs = [pair for pair in paired(sides) if has_the_same_inputs(*pair)]
        found = [Difference(widest(b.outputs, a.outputs, self.tolerance), b, a) for b, a in pairs]
        first = next((difference for difference in found if difference.gap.is_mismatch), None)
        return first or max(found, key=lambda difference: difference.gap.size, default=None)

    def unfit(self, sides: Sides) -> str:
        if self.calls:
            return (
                ""
                if sides.b.results
                else "never gives {} and {} the same arrays. Call both with them.".format(*self.calls)
            )
        return "" if self.judge(sides).holds else why_not_comparable(sides, self.tolerance)

    def judge(self, sides: Sides) -> Verdict:
        gap = found.gap if (found := self.difference(sides)) else Gap()
        return Verdict(gap.is_mismatch, gap.size if math.isfinite(gap.size) else None)

    def headline(self, sides: Sides) -> str:
        if not (found := self.difference(sides)):
            return "no results to compare"
        gap = found.gap
        if math.isinf(gap.size):
            return f"results that differ {gap.kind}"
        return f"results that differ by {gap.size:.2g} of an element's size, where {gap.tolerance:.1g} is allowed"

    def detail(self, sides: Sides) -> str:
        gap = found.gap if (found := self.difference(sides)) else Gap()
        left, right = self.calls or ("side B", "side A")
        return f"{left} has {gap.left:.7g} where {right} has {gap.right:.7g}" if gap.left != gap.right else ""

    def __str__(self) -> str:
        calls = f"({', '.join(self.calls)})" * bool(self.calls)
        return f"mismatch{calls}" + ("" if self.tolerance is None else f">{self.tolerance:g}")
