"""A program's figures, in total and by function."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from oracles.measurement import METRICS
from reducer.trials.trial import Trial

OF_A_FUNCTION = tuple(metric for metric in METRICS if metric != "wall_time")

Costs = Mapping[str, float]


@dataclass(frozen=True)
class Function:
    """It is the same on both sides, wherever in its file it stands and whichever lines call it."""

    name: str
    defined_in: str | None = None
    distinction: str | None = None
    """What tells it from another of that name in the file."""
    eager: bool = field(default=False, compare=False)
    called_at: tuple[str, int] = field(default=("", 0), compare=False)


@dataclass(frozen=True)
class Figures:
    totals: Costs
    functions: Mapping[Function, Costs] = field(default_factory=dict)
    device: str = ""
    """Its platform and kind; empty if that is not known."""
    told: Sequence[str] = field(default=METRICS, compare=False)
    """The metrics that are the device's, which under a target are not all."""

    @classmethod
    def of(cls, trial: Trial) -> "Figures":
        calls = defaultdict(list)
        # The costliest first, so that it gives the function its line.
        for raw in sorted(trial.details.get("functions", ()), key=lambda raw: -raw["compile_time"] - raw["run_time"]):
            place = tuple(raw["called_at"])
            calls[Function(raw["name"], raw["defined_in"], raw["distinction"], raw["eager"], place)].append(raw)
        device = " ".join(dict.fromkeys([trial.measurement.platform, trial.details.get("device", "")])).strip()
        device += f", as the target {trial.measurement.target}" if trial.measurement.target else ""
        totals = {metric: trial.measurement[metric] for metric in METRICS}
        functions = {function: together(costs) for function, costs in calls.items()}
        return cls(totals, functions, device, tuple(filter(trial.measurement.tells, METRICS)))


def together(costs: Iterable[Costs]) -> Costs:
    """Of computations that run one after another: times and counts add up, and memory does not."""
    costs = list(costs)
    sums = {metric: sum(cost[metric] for cost in costs) for metric in OF_A_FUNCTION}
    peak = max((cost["peak_memory"] for cost in costs), default=0.0)
    return sums | {"peak_memory": peak, "wall_time": sums["compile_time"] + sums["run_time"]}


NO_COST = together([])


def typical(runs: Sequence[Figures]) -> Figures:
    """The median of each figure. Noise mostly adds, so of two it is the lower."""
    functions = dict.fromkeys(function for run in runs for function in run.functions)
    return replace(
        runs[0],
        totals=_median([run.totals for run in runs]),
        functions={function: _median([run.functions.get(function, NO_COST) for run in runs]) for function in functions},
    )


def _median(costs: Sequence[Costs]) -> Costs:
    return {metric: statistics.median_low(cost[metric] for cost in costs) for metric in METRICS}
