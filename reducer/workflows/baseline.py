"""The first runs: of the user's own program, unmodified, in a fresh process."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from oracles import Oracle, Sides, Verdict
from oracles.builtin import SideRatio, Threshold, all_of, parts_of
from oracles.choose import decided, round_down
from oracles.gauges.base import LONG_ENOUGH, TIMING_NOISE, first_stop
from reducer.errors import ReduceError
from reducer.program.pytest_case import PASSED
from reducer.search.door import STEP
from reducer.search.noise import Decision, decide
from reducer.search.runs import as_far_as, run_with_script
from reducer.trials.local import LocalExecutor
from reducer.trials.runner import Runner
from reducer.trials.trial import Job, Stopped, Trial
from reducer.workflows.subject import Subject

FIRST_RUN_LIMIT = 600.0
TRACEBACK_LINES = 14


@dataclass(frozen=True)
class Baseline:
    oracle: Oracle
    """With nothing left undecided."""
    sides: Sides
    trials: list[Trial]
    """Side B's first."""
    job: Job
    """Side B's."""

    @property
    def verdict(self) -> Verdict:
        return self.oracle.judge(self.sides)

    @property
    def seconds(self) -> float:
        return self.trials[0].seconds

    def against_threshold(self) -> "Baseline":
        """For sides that one file cannot hold: B is reduced alone, against a threshold between the two figures."""
        a, b = self.sides.a, self.sides.b
        assert a is not None
        parts = [
            Threshold(part.metric, round_down(math.sqrt(max(a[part.metric], b[part.metric] / 100) * b[part.metric])))
            if isinstance(part, SideRatio)
            else part
            for part in parts_of(self.oracle)
        ]
        return replace(self, oracle=all_of(parts), sides=Sides(b))


def measure(subject: Subject, runner: Runner) -> Baseline:
    baselines = [_measure_once(subject, runner, 0)]
    while len(baselines) < STEP.most_runs and _is_in_doubt(baselines):
        baselines.append(replace(_measure_once(subject, runner, len(baselines)), oracle=baselines[0].oracle))
    return sorted(baselines, key=lambda baseline: baseline.verdict.margin)[(len(baselines) - 1) // 2]


def _measure_once(subject: Subject, runner: Runner, repeat: int) -> Baseline:
    needs, budget = subject.oracle.needs, subject.options.budget_seconds
    job = Job(
        subject.entry.source,
        original=True,
        fresh=True,
        calls=needs.calls,
        hlo=needs.hlo,
        stop=first_stop(subject.oracle),
        repeat=repeat,
        time_limit=max(budget or FIRST_RUN_LIMIT, LONG_ENOUGH),
    )
    trials = [checked(run_with_script(runner.run, job, subject.oracle, judged_later=True), subject, "b")]
    if needs.two_sides:
        trials.append(checked(_run_a(subject, runner, replace(job, side="a", stop=as_far_as(trials[0]))), subject, "a"))
    sides = Sides(*(trial.measurement for trial in trials))
    return Baseline(decided(subject.oracle, sides), sides, trials, job)


def _run_a(subject: Subject, runner: Runner, job: Job) -> Trial:
    ref = subject.sides["a"].git_ref
    if not ref and not subject.sides["b"].git_ref:
        return runner.run(job)
    with TemporaryDirectory(prefix="reduce-") as folder:
        other = subject.at_commit(ref, Path(folder).resolve()) if ref else subject.working_tree
        executor = LocalExecutor(other.setup(subject.oracle))
        try:
            return runner.run(replace(job, source=other.entry.source), executor)
        finally:
            executor.close()


def _is_in_doubt(baselines: list[Baseline]) -> bool:
    if not all(b.verdict.noisy and b.verdict.margin > 0 and b.trials[0].stopped is not Stopped.TIME for b in baselines):
        return False
    return decide([math.log(b.verdict.margin) for b in baselines], TIMING_NOISE, STEP.risk) is Decision.AGAIN


def checked(trial: Trial, subject: Subject, side: str) -> Trial:
    name = subject.entry.name + (f" on side {side.upper()}" if len(subject.sides) > 1 else "")
    printed = trial.measurement.stdout * subject.entry.is_test + trial.details.get("stderr", "")
    if trial.error:
        ending = "\n".join(f"    {line}" for line in trial.error.rstrip().splitlines()[-TRACEBACK_LINES:])
        if trial.error.startswith("it exited"):
            ending = "".join(f"    {line}\n" for line in printed.splitlines()[-TRACEBACK_LINES:]) + ending
        advice = f"Make it run with plain {'pytest' if subject.entry.is_test else 'python'} first."
        if any(sign in trial.error + printed for sign in ("reduce kept a trial", "Permission denied")):
            advice = (
                "Trials write only to their scratch copy and use no network. "
                "Lift that with --allow-write PATH or --allow-network."
            )
        raise ReduceError(f"{name} fails before anything is edited:\n{ending}\n{advice}")
    if subject.entry.is_test and not trial.stopped and not PASSED.search(trial.measurement.stdout):
        raise ReduceError(f"{name} did not run:\n{printed.rstrip()[-500:]}\nName a test that pytest does not skip.")
    if subject.entry.is_test and not trial.stopped and "jax" not in trial.details["packages"]:
        raise ReduceError(f"{name} passes without importing jax, so there is nothing to measure. Name another test.")
    missing = [call for call in subject.oracle.needs.calls if call not in trial.measurement.calls]
    if missing:
        raise ReduceError(
            f"{name} never calls {missing[0]} outside jit. Name two callables that it calls with concrete arguments."
        )
    return trial
