"""Gauges for the time after compiling: in compiled code, and in the Python around it."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from oracles.gauges.base import GROWTH, REPEATED, ROOM, Gauge, Lifts, anywhere
from oracles.measurement import Computation, Measurement, Sides
from oracles.reading import MOST, AtPlace, Reading, Shares, Stop, facts, shares


class Running(Gauge):
    clear = 0.1

    @property
    def repeats_matter(self) -> bool:
        return self.absolute and self.cause.culprit.runs >= REPEATED

    @property
    def calls_per_trace(self) -> int:
        return 1 if self.repeats_matter else max(1, self.cause.culprit.runs)

    def highest_size(self, by_size: Mapping[int, Reading], spare_bytes: float) -> float:
        """Buffers grow no more than work may. Else filling new memory could stand in for the program's cost."""
        low, high = min(by_size), max(by_size)
        fewer, more = _buffers(by_size[low]), _buffers(by_size[high])
        allowed = max(self.growth * self.calls_per_trace * _buffers(self.cause), spare_bytes)
        grows = more > fewer > 0 and low > 1  # a loop of one round is compiled as none
        return high + max(0.0, allowed - more) * (high - low) / (more - fewer) if grows else math.inf

    def read(self, sides: Sides, at_place: AtPlace = anywhere) -> Reading:
        culprit, cost = self.at(sides.b, at_place)
        kinds = {f"XLA's {kind}": time for kind, time in culprit.operation_times.items()}
        return Reading(cost, culprit, breakdowns={"operation": shares(kinds)} if self.has_one_culprit and kinds else {})

    def stop(self, met: float, finishes: bool) -> Stop:
        return replace(super().stop(met, finishes), culprit_only=self._stops_by_the_culprit)


class InPython(Gauge):
    """The cost is the time inside one package, or else in the program's own code, wherever it is called from.

    Beside a function that had most of it, the others count for at most their share in the original. At a small
    size, setting up could outweigh that function.
    """

    clear = 0.5
    lifts = Lifts.NEVER

    @property
    def repeats_matter(self) -> bool:
        return True

    @property
    def watching_adds_to_cost(self) -> bool:
        return not self.package

    @property
    def _stands_out(self) -> bool:
        return self.has_one_culprit or GROWTH * self.cause.cost >= self.cost_for(ROOM)

    @functools.cached_property
    def package(self) -> str:
        seconds = _seconds_by(_package, self.original.b.python)
        return max(seconds, key=seconds.__getitem__, default="")

    @functools.cached_property
    def _hot_function(self) -> tuple[str | None, float]:
        """With its share of the package's time."""
        return next((item for item in self._functions(self.original.b).items() if item[1] > MOST), (None, 1.0))

    def _in_the_package(self, measurement: Measurement) -> list[Computation]:
        return [line for line in measurement.python if _package(line) == self.package]

    def _functions(self, measurement: Measurement) -> Shares:
        return shares(_seconds_by(lambda line: line.name, self._in_the_package(measurement)))

    def read(self, sides: Sides, at_place: AtPlace = anywhere) -> Reading:
        lines, (hot_name, hot_share) = self._in_the_package(sides.b), self._hot_function
        hot = [line for line in lines if hot_name in (None, line.name)]
        culprit = max(hot, key=lambda line: line.python_time, default=Computation(""))
        functions = {f"in {spelled_out(name)}": share for name, share in self._functions(sides.b).items()}
        breakdowns = facts({f"Python, inside {self.package}" if self.package else "Python": True})
        cost = min(sum(line.python_time for line in lines), sum(line.python_time for line in hot) / hot_share)
        return Reading(cost, culprit, breakdowns=breakdowns | {"function": functions})

    def library(self, reading: Reading) -> str:
        return self.package

    def stop(self, met: float, finishes: bool) -> Stop:
        # A trial is stopped by its wall time, and compiling comes first.
        return super().stop(met + self.original.b["compile_time"], finishes)


class AbnormalPython(InPython):
    """A contrast tells what the time goes to, so all of it counts, with the operations that Python waits for."""

    @property
    def _stands_out(self) -> bool:
        return True

    def read(self, sides: Sides, at_place: AtPlace = anywhere) -> Reading:
        lines, eager = sides.b.python, [computation for computation in sides.b.computations if computation.eager]
        cost = sum(line.python_time for line in lines) + sum(computation.run_time for computation in eager)
        return Reading(cost, max(lines, key=lambda line: line.python_time, default=Computation("")))


def spelled_out(name: str) -> str:
    """A line's name is a package and a function anywhere in it, which is no path that could be imported."""
    package, _, function = name.partition(".")
    return f"{package}'s `{function}`" if name else "the program's own code"


def _buffers(reading: Reading) -> int:
    return reading.culprit.input_bytes + reading.culprit.temp_bytes + reading.culprit.output_bytes


def _seconds_by(key: Callable[[Computation], str], lines: Iterable[Computation]) -> Counter[str]:
    seconds = Counter[str]()
    for line in lines:
        seconds.update({key(line): line.python_time})
    return seconds


def _package(line: Computation) -> str:
    return line.name.partition(".")[0]
