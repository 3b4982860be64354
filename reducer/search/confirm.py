"""Going back up, and confirming the very bytes that are handed over."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace

from oracles.builtin import parts_of
from oracles.measurement import COMPILE_METRICS
from reducer.program.program import Program
from reducer.search.referee import Bar, Outcome, Referee, log_outcome
from reducer.search.scaling import turnings
from reducer.search.trail import Scale
from reducer.trials.trial import Job

WANTED_MARGIN, LEAST_MARGIN, LEAST_MEMORY_MARGIN = 1.5, 1.2, 1.05
TOO_LARGE_MARGIN = 3.0
# Under a ratio oracle, the slow side should be long enough to be seen with a stopwatch.
VISIBLE_COSTS = {"run_time": 1.0, "time": 0.05, "wall_time": 3.0, "compiles": 20.0, "peak_memory": 1e9}
VISIBLE_COMPILE_COST = 2.0
MAX_SIZES = 5
USUAL_RUNS, MAX_RUNS = 3, 7
LONG_RUN = 15.0


@dataclass(frozen=True)
class Confirmed:
    text: str
    program: Program
    """The same, in canonical form and without the lines that print the figure."""
    runs: list[Outcome]
    value: int | None = None
    """Of the knob."""
    data: tuple[str, ...] = ()


class Confirmer:
    def __init__(
        self, referee: Referee, present: Callable[[Program, int | None], str], seconds: float, growth: float
    ) -> None:
        """`present` gives the final text of a program, at a value of its knob."""
        self.referee, self.present, self.seconds, self.growth = referee, present, seconds, growth
        self.data: tuple[str, ...] = ()
        self.rehearsing = False
        """One run among the user's files is enough: it only asks whether a step survives being scaled up."""
        self.problem = ""

    def at_full_size(self, program: Program, scale: Scale | None, cost: float) -> Confirmed | None:
        """Takes the smallest round size that meets the oracle with room to spare."""
        if scale is None:
            return self._confirm(program, None)
        referee, knob = self.referee, scale.knob
        rises = referee.absolute or scale.leniency > 1  # whether a larger size makes the figure larger
        limit = scale.full_value * self.growth if rises or self.growth == 1 else math.inf
        point, target = (knob.value, cost), self._target_cost()
        exponent = scale.exponent if scale.steep else min(scale.exponent, 1.3)
        tried: dict[int, tuple[Program, float]] = {}
        for _ in range(MAX_SIZES):
            wanted = point[0] * (target / max(point[1], 1e-9)) ** (1 / exponent)
            if scale.steep:
                wanted = min(point[0] + math.log(target / max(point[1], 1e-9)) * point[0] / exponent, point[0] + 3)
            value = round_size(wanted, scale.granule, limit)
            if value in tried:
                break
            runs = ((candidate, self._run(candidate, value, 0)) for candidate in turnings(program, knob, value))
            candidate, outcome = next(((c, run) for c, run in runs if not run.broke), (program, None))
            if outcome is None or outcome.problem:
                break
            margin = self._margin(outcome)
            if referee.exact_cost and referee.needs.focus == "compiles" and referee.lead and value < limit:
                margin = outcome.cost / referee.lead.threshold  # the compiles of other operations do not count
            tried[value] = (candidate, margin)
            if referee.absolute and 0.92 * WANTED_MARGIN <= margin <= TOO_LARGE_MARGIN:
                break
            if not referee.absolute and margin >= LEAST_MARGIN:
                break
            if value != point[0] and outcome.cost > 0:
                fitted = math.log(outcome.cost / point[1]) / math.log(value / point[0])
                exponent = max(0.5, fitted if scale.steep else min(fitted, 2.5))
            point = (value, outcome.cost)
            # A ratio that was only reached at the small scale is looked for nearer to that.
            target = outcome.cost * (1.08 * WANTED_MARGIN / max(margin, 0.2) if rises else 0.25)
        enough = [value for value, (_, margin) in tried.items() if margin >= 0.92 * WANTED_MARGIN]
        for value in sorted(enough)[:1] or sorted(tried, key=lambda value: -tried[value][1])[:1]:
            if confirmed := self._confirm(tried[value][0], value):
                return confirmed
        # A ratio held where it was searched for, so that size will do as well.
        return None if referee.absolute else self._confirm(program, knob.value)

    def _target_cost(self) -> float:
        referee, lead = self.referee, self.referee.lead
        assert lead is not None
        if not referee.absolute:
            return min(referee.cost(referee.original), VISIBLE_COSTS.get(lead.metric, VISIBLE_COMPILE_COST))
        idle = referee.original.b["idle_memory"] if lead.metric == "peak_memory" else 0.0
        return WANTED_MARGIN * lead.threshold * (1.0 if referee.exact_cost else 1.08) - idle

    def _confirm(self, program: Program, value: int | None) -> Confirmed | None:
        runs: list[Outcome] = []
        while len(runs) < MAX_RUNS:
            runs.append(self._run(program, value, len(runs)))
            if runs[-1].problem:
                return None
            margins = sorted(map(self._margin, runs))
            if (verdict := self._decide(margins, runs)) is not None:
                self.problem = f"it measured only {statistics.median(margins):.2f} times the threshold"
                return Confirmed(self.present(program, value), program, runs, value, self.data) if verdict else None
        return None

    def _decide(self, margins: list[float], runs: list[Outcome]) -> bool | None:
        """None asks for another run."""
        referee = self.referee
        if not any(part.judge(runs[0].sides).noisy for part in parts_of(referee.oracle)):
            holds = all(referee.oracle.judge(run.sides).holds for run in runs)
            return holds if len(runs) == 2 or not holds else None
        least = LEAST_MEMORY_MARGIN if referee.needs.focus == "peak_memory" else LEAST_MARGIN
        if self.rehearsing:
            return margins[0] >= least
        if (
            len(runs) >= (2 if runs[0].trial.seconds > LONG_RUN and margins[0] > 1.35 else USUAL_RUNS)
            and margins[0] >= least
        ):
            return True
        if (
            sum(margin < least for margin in margins) > MAX_RUNS // 2
            or margins[-1] < 0.8
            or len(runs) > 1
            and margins[1] <= 1
        ):
            return False
        return margins[1] > 1 if len(runs) == MAX_RUNS else None

    def _margin(self, outcome: Outcome) -> float:
        """On a busy machine, waiting for a core is not compiling. A ratio has the waiting on both sides."""
        margin = self.referee.oracle.judge(outcome.sides).margin
        if self.referee.absolute and self.referee.needs.focus in COMPILE_METRICS:
            return margin * (1 - outcome.sides.b.metrics.get("share_waiting", 0.0))
        return margin

    def _run(self, program: Program, value: int | None, repeat: int) -> Outcome:
        text = self.present(program, value)
        job = Job(
            text,
            fresh=True,
            alone=not self.rehearsing,
            data=self.data,
            calls=program.timed,
            hlo=self.referee.needs.hlo,
            repeat=repeat,
            time_limit=self.seconds,
        )
        outcome = self.referee.measure(program, Bar(), job)
        if not (outcome.problem or self.data or self.rehearsing) and (reads := outcome.trial.details.get("reads")):
            outcome = replace(outcome, problem=f"it reads {reads[0]}")
        self.problem = outcome.problem or self.problem
        log_outcome(f"in a fresh process at {value}", outcome)
        return outcome


def round_size(wanted: float, granule: int, limit: float) -> int:
    """The next round number, or the last one within the limit."""
    wanted = max(1.0, min(wanted, limit))
    unit = max(1, 10 ** (math.floor(math.log10(wanted)) - 1))
    unit = math.lcm(unit * 5 if wanted / unit >= 20 else unit, granule)
    value = math.ceil(wanted / unit - 1e-6) * unit
    return max(granule, value if value <= limit else int(limit) // unit * unit)
