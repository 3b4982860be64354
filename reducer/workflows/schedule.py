"""How long a reduction may take, and how that is divided among its parts."""

import time
from dataclasses import dataclass

from oracles.gauges import Gauge
from oracles.gauges.base import ROOM
from reducer.progress import Progress
from reducer.stages.closing import FRESH_RUNS
from reducer.workflows.baseline import Baseline
from reducer.workflows.options import Options

DEFAULT_BUDGET, DEFAULT_BUDGET_RUNS = 600.0, 30
# Trials have a cost of their own, so a program that is quicker than this gets the time of one that is not.
SHORTEST_RUN = 10.0
# What reductions of the corpus take, in runs of the program.
USUAL_RUNS = (5, 20)
# Explaining may take this share of the time spent before it, and half of that share of the budget is kept for it.
EXPLAINING_SHARE = 0.2
VERSIONS_SHARE = 0.25
WRITING_SECONDS = 3.0


@dataclass(frozen=True)
class Schedule:
    """The ends are times of `time.monotonic`."""

    options: Options
    started: float
    seconds: float

    @classmethod
    def announced(
        cls, options: Options, started: float, baseline: Baseline, gauge: Gauge, progress: Progress
    ) -> "Schedule":
        """Tells the user what to expect."""
        one_run = sum(trial.seconds for trial in baseline.trials)
        budget = options.budget_seconds or max(DEFAULT_BUDGET, DEFAULT_BUDGET_RUNS * one_run)
        low, high = (min(budget, runs * max(one_run, SHORTEST_RUN)) for runs in USUAL_RUNS)
        progress.note(
            f"One run takes {duration(one_run)}, and a trial under a second if a size can be turned down. "
            f"Expect {duration(low)} to {duration(high)}; the budget is {duration(budget)}."
        )
        final_run = (
            min(one_run, gauge.seconds_for(gauge.cost_for(ROOM)) + start_up(baseline)) if gauge.lead else one_run
        )
        least = time.monotonic() - started + 2 * one_run + FRESH_RUNS * final_run + WRITING_SECONDS
        if least > budget:
            progress.note(
                f"Confirming a repro may alone take about {duration(least)}, which does not fit in that budget. "
                "The run will end on time all the same, perhaps without one."
            )
        return cls(options, started, budget)

    @property
    def end_of_searching(self) -> float:
        return self.end_of_explaining - (EXPLAINING_SHARE / 2 * self.seconds if self.options.explain else 0.0)

    @property
    def end_of_explaining(self) -> float:
        return self.end_of_versions - (VERSIONS_SHARE * self.seconds if self.options.versions else 0.0)

    @property
    def end_of_versions(self) -> float:
        return self.started + self.seconds - WRITING_SECONDS


def start_up(baseline: Baseline) -> float:
    trial = baseline.trials[0]
    return max(0.0, trial.seconds - trial.measurement["wall_time"])


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
