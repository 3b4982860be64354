"""Picks what the user left open, from the first run."""

import math
from dataclasses import dataclass, replace

from oracles.api import Needs, Oracle, Verdict
from oracles.builtin import Comparison, SideRatio, Threshold, all_of, parts_of
from oracles.measurement import Measurement, Sides

# Below these, nobody would call a program slow.
NOTABLE = {
    "compile_time": 1.0,
    "run_time": 1.0,
    "wall_time": 2.0,
    "compiles": 5.0,
    "peak_memory": 300e6,
    "memory_growth": 1e6,
    "collective_bytes": 1e6,
}
LEAST_RATIO = 1.5


@dataclass(frozen=True)
class Undecided(Oracle):
    """An oracle without its threshold (`template`), or without its metric."""

    template: Comparison | None = None
    threshold: float | None = None
    two_sides: bool = False

    @property
    def needs(self) -> Needs:  # type: ignore[override]
        return (
            self.template.needs
            if self.template
            else Needs(reads=("run_time",) * self.two_sides, two_sides=self.two_sides)
        )

    def judge(self, sides: Sides) -> Verdict:
        return self.decide(sides).judge(sides)

    def decide(self, sides: Sides) -> Comparison:
        oracle = self.template
        if oracle is None:
            oracle = SideRatio(_most_changed(sides), 1.0) if sides.a else Threshold(out_of_proportion(sides.b), 1.0)
        if self.threshold:
            return replace(oracle, threshold=self.threshold)
        if isinstance(oracle, Threshold):
            least = measurable(oracle.metric) if self.template else NOTABLE[oracle.metric] / 2
            return replace(oracle, threshold=max(threshold_for(sides.b, oracle.metric), least))
        return replace(oracle, threshold=max(LEAST_RATIO, round_down(math.sqrt(oracle.figure(sides)))))


def measurable(metric: str) -> float:
    """Below this, a figure says more about the machine than about the program."""
    return NOTABLE[metric] / 2 if metric == "compiles" else NOTABLE.get(metric, NOTABLE["compile_time"]) / 20


def decided(oracle: Oracle, sides: Sides) -> Oracle:
    return all_of([part.decide(sides) if isinstance(part, Undecided) else part for part in parts_of(oracle)])


def threshold_for(measurement: Measurement, metric: str) -> float:
    """One that the program meets with room to spare."""
    idle = measurement["idle_memory"] if metric == "peak_memory" else 0.0
    half = idle + (measurement[metric] - idle) / 2
    return round_down(math.floor(half) if metric == "compiles" else half)


def out_of_proportion(measurement: Measurement) -> str:
    recompiled, hungry = measurement.culprit("compiles"), measurement.culprit("peak_memory")
    if recompiled.compiles >= NOTABLE["compiles"] and recompiled.compile_time > measurement["wall_time"] / 4:
        return "compiles"
    if hungry.temp_bytes > max(NOTABLE["peak_memory"], 20 * (hungry.input_bytes + hungry.output_bytes)):
        return "peak_memory"
    if not measurement.tells("run_time"):
        return "compile_time"
    metric = max(("compile_time", "run_time"), key=measurement.__getitem__)
    return metric if measurement[metric] > measurement["wall_time"] / 3 else "wall_time"


def _most_changed(sides: Sides) -> str:
    a, b = sides.a, sides.b
    assert a is not None
    # A phase that takes no real share of the run cannot be why it is slow.
    times = [m for m in ("run_time", "compile_time") if b[m] > max(measurable(m), b["wall_time"] / 20)]
    metrics = filter(b.tells, [*times, "compiles", "peak_memory", "wall_time"])
    return max(metrics, key=lambda metric: b[metric] / max(a[metric], 1e-7))


def round_down(value: float) -> float:
    """To two significant digits."""
    if value <= 0:
        return 0.0
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.floor(value / unit + 1e-9) * unit:.2g}")
