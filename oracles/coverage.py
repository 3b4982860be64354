"""Whether enough of two sides was compared to say that they agree."""

import math
import re
from collections import Counter

from oracles.gaps import are_compared_in_full, widest
from oracles.measurement import Result, Sides

FOR_CALLABLES = "Compare two callables: 'mismatch(f, g)'."
NUMBER = re.compile(r"(?<![\w.])-?(?:\d+(?:\.(\d*))?(?:e([-+]?\d+))?|nan|inf)(?![\w.])")
# Durations, rates, and the time of day.
CLOCK = re.compile(
    r"[\d.]+(?:e-\d+)? ?(?:[mµun]?s|sec\w*|min\w*|\w*/s)\b|\d+:\d\d(?::\d\d)?(?:[.,]\d+)?"
    r"|\b(?:time|elapsed|took|seconds)\W+[\d.]+",
    re.IGNORECASE,
)
# Nothing says of which type a printed number was, so it gets float32's tolerance.
PRINTED_TOLERANCE = 2**-11.5


def paired(sides: Sides) -> list[tuple[Result, Result]]:
    """Side B's runs that side A has too, each with A's."""
    others = {_key(result): result for result in (sides.a.results if sides.a else ())}
    return [(ours, others[_key(ours)]) for ours in sides.b.results if _key(ours) in others]


def _key(result: Result) -> tuple[str, str, int]:
    """By the text of its line, which on a commit's side may have moved."""
    return result.culprit.name, result.culprit.distinction, result.turn


def has_the_same_inputs(ours: Result, theirs: Result) -> bool:
    return not widest(ours.inputs, theirs.inputs).is_mismatch


def why_not_comparable(sides: Sides, tolerance: float | None) -> str:
    """Of sides in which no mismatch was found. The rest of a sentence about the program, or nothing if they agree."""
    a, b, pairs = sides.a, sides.b, paired(sides)
    has_own = any(not result.culprit.eager for result in b.results)
    if a is None or not any(not (has_own and ours.culprit.eager) for ours, _ in pairs):
        return f"runs no computation on both sides, so they cannot be compared. {FOR_CALLABLES}"
    in_full, has_rounded = Counter[tuple[str, str]](), False
    for ours, theirs in pairs:
        gap, name = widest(ours.outputs, theirs.outputs, tolerance), ours.culprit.name
        # Inputs may drift apart by rounding. If all has been equal so far, the difference came from outside.
        if gap.is_mismatch and not has_rounded:
            return (
                f"gives `{name}` other inputs on each side, so its results, which differ, cannot be compared. "
                "Give both sides the same data and seeds."
            )
        has_rounded |= gap.size > 0
        if not gap.is_mismatch and are_compared_in_full(ours.outputs, theirs.outputs):
            in_full[name, ours.culprit.distinction] += 1
        elif not (gap.is_mismatch or ours.turn):
            return f"gets more from `{name}` than can be compared between sides. Use a smaller size. {FOR_CALLABLES}"
    if failed := b.fault or a.fault:
        return f"fails a check of its own ({failed.what}), though all that could be compared agrees. {FOR_CALLABLES}"
    compared = {_key(ours)[:2] for ours, _ in pairs}
    alone = next((r.culprit for r in b.results if not r.culprit.eager and _key(r)[:2] not in compared), None)
    if alone and not any(number[1] or number[2] for number in NUMBER.finditer(CLOCK.sub("", b.stdout))):
        return (
            f"calls `{alone.name}` from a line that side A does not have, and prints no real number. "
            "Print its result, so that the sides can be compared by that."
        )
    culprits = (result.culprit for result in (*a.results, *b.results))
    is_partial = any(culprit.runs > in_full[culprit.name, culprit.distinction] for culprit in culprits)
    if is_partial and not _print_the_same(a.stdout, b.stdout, tolerance or PRINTED_TOLERANCE):
        return f"prints other numbers on each side, and only part of its runs could be compared. {FOR_CALLABLES}"
    return ""


def _print_the_same(ours: str, theirs: str, tolerance: float) -> bool:
    left, right = (list(NUMBER.finditer(CLOCK.sub("", text))) for text in (ours, theirs))
    return len(left) == len(right) and all(_are_close(x, y, tolerance) for x, y in zip(left, right, strict=True))


def _are_close(ours: re.Match[str], theirs: re.Match[str], tolerance: float) -> bool:
    """The last digit of a fraction may have been rounded the other way."""
    last_place = min(float(f"1.01e{int(n[2] or 0) - len(n[1])}") if n[1] else 0.0 for n in (ours, theirs))
    return ours[0] == theirs[0] or math.isclose(float(ours[0]), float(theirs[0]), rel_tol=tolerance, abs_tol=last_place)
