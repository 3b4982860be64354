"""Gauges for errors, NaNs and wrong results. They have no cost, only a culprit and facts that must stay."""

import functools
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from oracles.faults import Difference, Mismatch
from oracles.gaps import largest, widest
from oracles.gauges.base import Gauge, Lifts, anywhere
from oracles.measurement import Measurement, Sides
from oracles.reading import AtPlace, Reading, Stop, facts


class Exact(Gauge):
    noise = 0.0
    lifts = Lifts.FIRST
    has_one_culprit = True
    follows_a_culprit = True


class Failing(Exact):
    def read(self, sides: Sides, at_place: AtPlace = anywhere) -> Reading:
        fault = sides.b.fault
        return Reading(culprit=fault.culprit, marks={"sound": fault.only_in_derivative}) if fault else Reading()

    def drift(self, before: Mapping[str, Any], now: Mapping[str, Any], by_one_edit: bool) -> str:
        """A repro should run once the bug is fixed."""
        return "it would fail without the derivative too" if before.get("sound") and not now.get("sound") else ""

    def problem(self, measurement: Measurement) -> str | None:
        return self.oracle.slide(self.original, Sides(measurement))

    def stop_to_lift(self) -> Stop:
        fault = self.original.b.fault
        return self.stop_at_the_culprit(before_xla=True) if fault and fault.phase else Stop()


class NotFinite(Exact):
    values_matter = True

    def read(self, sides: Sides, at_place: AtPlace = anywhere) -> Reading:
        if not (fault := sides.b.fault):
            return Reading()
        stated = {
            "made in a derivative": fault.in_derivative,
            "made from finite inputs": not (fault.from_infinity or fault.from_nan),
            "made from a given NaN": fault.from_nan,
            "made from a given infinity": fault.from_infinity,
            "masked in the value": fault.masked_in_value,
            "made on the same line": at_place(fault.culprit),
        }
        marks = {"end": fault.becomes, "shows": not fault.is_hidden}
        return Reading(0.0, fault.culprit, breakdowns=facts(stated), marks=marks, rivals=fault.rivals)

    def drift(self, before: Mapping[str, Any], now: Mapping[str, Any], by_one_edit: bool) -> str:
        if before.get("shows") and not now.get("shows", True):
            return "it no longer shows in a result"
        return "its NaN is now an infinity" if (before.get("end"), now.get("end")) == ("NaN", "infinity") else ""

    def stop_to_lift(self) -> Stop:
        return Stop()


class Differing(Exact):
    """Two callables that an edit has made unequal would differ too, so most of this is about keeping them equal."""

    oracle: Mismatch
    values_matter = reads_both = True

    @functools.cached_property
    def _first(self) -> Difference | None:
        return self.oracle.difference(self.original)

    def read(self, sides: Sides, at_place: AtPlace = anywhere) -> Reading:
        found, first = self.oracle.difference(sides), self._first
        if not (found and first):
            return Reading()
        (gap, ours, theirs), floats = found, [sample for sample in found.ours.inputs if sample.epsilon]
        stated = {
            "nearer to the program's gap than to rounding": gap.size
            >= math.sqrt(min(1.0, first.gap.size) * first.gap.tolerance),
            # What is left when large numbers cancel differs by much of itself, and is rounding all the same.
            "more than the rounding of its inputs": not abs(gap.left - gap.right) <= gap.tolerance * largest(floats),
            "inputs from outside": bool(ours.inputs and theirs.inputs and self.oracle.calls),
            "the same inputs for both": not widest(ours.inputs, theirs.inputs, 0.0).is_mismatch,
            "agreement on ordinary inputs": bool(ours.control) and not widest(ours.control, theirs.control).is_mismatch,
        }
        marks = {
            "results": [result.culprit.fingerprint for result in (ours, theirs)],
            "operations": [dict(result.culprit.operations) for result in (ours, theirs)],
        }
        breakdowns = facts(stated) | {"kind": {f"a difference {gap.kind}": 1.0}}
        return Reading(0.0, ours.culprit, breakdowns=breakdowns, marks=marks if self.oracle.calls else {})

    def drift(self, before: Mapping[str, Any], now: Mapping[str, Any], by_one_edit: bool) -> str:
        if not (before and now):
            return ""
        changed = sum(old != new for old, new in zip(before["results"], now["results"], strict=True))
        if changed == 1:
            return "only one of the two has another result"
        if changed and not by_one_edit:
            return "each of the two may have another result by an edit of its own"
        (old_left, old_right), (left, right) = before["operations"], now["operations"]
        if self.oracle.are_two_forms:
            # On some inputs, as `sin` on zero, an operation can go and leave the result as it was.
            had, has = _has_its_own(old_left, old_right), _has_its_own(left, right)
            if any(old and not new for old, new in zip(had, has, strict=True)):
                return "one form has lost the operations that set it apart"
        was_even = (name for name in (*left, *right) if old_left.get(name) == old_right.get(name))
        uneven = [name for name in was_even if left.get(name) != right.get(name)] if old_left and old_right else []
        return f"the two no longer have `{uneven[0]}` equally often" if uneven else ""

    def stop_to_lift(self) -> Stop:
        return Stop() if self.oracle.calls else super().stop_to_lift()


def _has_its_own(left: Mapping[str, int], right: Mapping[str, int]) -> tuple[bool, bool]:
    """For each of two, whether it has an operation more often than the other."""
    return bool(Counter(left) - Counter(right)), bool(Counter(right) - Counter(left))
