"""The oracles of the command line."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

from oracles.api import Needs, Oracle, OracleError, Verdict
from oracles.faults import Mismatch, Wrong
from oracles.measurement import COMPILE_METRICS, EXACT, METRICS, Sides
from oracles.units import write_quantity

SHORTEST_TIME = 1e-7


@dataclass(frozen=True)
class Comparison(Oracle):
    """A figure against a threshold. Behind the figure is a cost, which its gauge reads."""

    metric: str
    threshold: float

    @property
    def unit(self) -> str:
        return "ratio"

    @abstractmethod
    def figure(self, sides: Sides) -> float: ...

    def judge(self, sides: Sides) -> Verdict:
        return Verdict.above(self.figure(sides), self.threshold, noisy=self.metric not in EXACT)


@dataclass(frozen=True)
class Threshold(Comparison):
    @property
    def needs(self) -> Needs:  # type: ignore[override]
        return Needs(focus=self.metric)

    @property
    def unit(self) -> str:
        return self.metric

    def figure(self, sides: Sides) -> float:
        return sides.b[self.metric]

    def __str__(self) -> str:
        return f"{self.metric}>{write_quantity(self.threshold, self.metric)}"


@dataclass(frozen=True)
class SideRatio(Comparison):
    @property
    def needs(self) -> Needs:  # type: ignore[override]
        return Needs(focus=self.metric, two_sides=True)

    def figure(self, sides: Sides) -> float:
        assert sides.a is not None
        return sides.b[self.metric] / max(sides.a[self.metric], SHORTEST_TIME)

    def __str__(self) -> str:
        return f"b.{self.metric}/a.{self.metric}>{self.threshold:g}"


@dataclass(frozen=True)
class CallRatio(Comparison):
    """`metric` is `time` or `compile_time`."""

    slow: str
    fast: str

    @property
    def needs(self) -> Needs:  # type: ignore[override]
        return Needs(
            focus="compile_time" if self.metric in COMPILE_METRICS else "wall_time", calls=(self.slow, self.fast)
        )

    def of(self, name: str, sides: Sides) -> float:
        return getattr(sides.b.calls[name], self.metric) if name in sides.b.calls else 0.0

    def figure(self, sides: Sides) -> float:
        fast = self.of(self.fast, sides)
        return self.of(self.slow, sides) / fast if fast else 0.0

    def __str__(self) -> str:
        return f"{self.metric}({self.slow})/{self.metric}({self.fast})>{self.threshold:g}"


@dataclass(frozen=True)
class Script(Oracle):
    """A C-Reduce style test. The trial runs it and reports its exit status."""

    path: str
    STATUS: ClassVar = "test_status"
    NO_FIGURES: ClassVar = dict.fromkeys((*METRICS, "idle_memory"), 0.0)
    """Of a program that crashed, as the script may want it to."""

    def judge(self, sides: Sides) -> Verdict:
        return Verdict(sides.b[self.STATUS] == 0)

    def __str__(self) -> str:
        return "--test"


@dataclass(frozen=True)
class All(Oracle):
    parts: tuple[Oracle, ...]

    @property
    def needs(self) -> Needs:  # type: ignore[override]
        needs = [part.needs for part in self.parts]
        return Needs(
            focus=(lead_of(self) or self.parts[0]).needs.focus,
            reads=tuple(metric for need in needs for metric in (need.focus, *need.reads)),
            two_sides=any(need.two_sides for need in needs),
            hlo=any(need.hlo for need in needs),
            calls=tuple(dict.fromkeys(name for need in needs for name in need.calls)),
            metrics={name: function for need in needs for name, function in need.metrics.items()},
        )

    def judge(self, sides: Sides) -> Verdict:
        return min((part.judge(sides) for part in self.parts), key=lambda verdict: (verdict.holds, verdict.margin))

    def slide(self, original: Sides, candidate: Sides) -> str | None:
        return next(filter(None, (part.slide(original, candidate) for part in self.parts)), None)

    def __str__(self) -> str:
        return " and ".join(map(str, self.parts))


def all_of(parts: list[Oracle]) -> Oracle:
    if len(parts) > 1 and (wrong := next((part for part in parts if isinstance(part, Wrong)), None)):
        raise OracleError(f"The oracle '{wrong}' cannot be combined with another, or with --test. Give it alone.")
    return parts[0] if len(parts) == 1 else All(tuple(parts))


def parts_of(oracle: Oracle) -> tuple[Oracle, ...]:
    return oracle.parts if isinstance(oracle, All) else (oracle,)


def lead_of(oracle: Oracle) -> Comparison | None:
    """The comparison whose figure is shown and whose cost is scaled."""
    return next((part for part in parts_of(oracle) if isinstance(part, Comparison)), None)


def renamed(oracle: Oracle, names: Mapping[str, str]) -> Oracle:
    """The same oracle, for a program whose callables have new names."""
    if isinstance(oracle, Mismatch):
        return replace(oracle, calls=tuple(names.get(name, name) for name in oracle.calls))
    return all_of(
        [
            replace(part, slow=names.get(part.slow, part.slow), fast=names.get(part.fast, part.fast))
            if isinstance(part, CallRatio)
            else part
            for part in parts_of(oracle)
        ]
    )
