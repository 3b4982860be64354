"""Trials that go with another: that of a `--test` script before it, and side A's after it."""

from collections.abc import Callable
from dataclasses import replace

from oracles import Oracle
from oracles.builtin import Script, parts_of
from oracles.reading import Stop
from reducer.trials.trial import Job, Trial


def run_with_script(run: Callable[[Job], Trial], job: Job, oracle: Oracle, judged_later: bool = False) -> Trial:
    """Runs the oracle's `--test` script first, if it has one, and the program only if that is worth it."""
    scripted = [isinstance(part, Script) for part in parts_of(oracle)]
    if not any(scripted):
        return run(job)
    tested = run(
        Job(job.source, test_script=True, repeat=job.repeat, time_limit=job.time_limit, exclusive=job.exclusive)
    )
    if tested.measurement.metrics.get(Script.STATUS) != 0 and not judged_later:
        return replace(tested, error="the test script says that it is not interesting")
    # A script may well be looking for a crash or a hang, so the program gets no longer than the script took.
    trial = run(replace(job, time_limit=min(job.time_limit, 3 * tested.seconds + 10)) if all(scripted) else job)
    metrics = {**Script.NO_FIGURES, **trial.measurement.metrics, **tested.measurement.metrics}
    trial = replace(
        trial, measurement=replace(trial.measurement, metrics=metrics), seconds=trial.seconds + tested.seconds
    )
    return replace(trial, error=None, stopped=None) if all(scripted) else trial


def as_far_as(trial: Trial) -> Stop:
    """Side A does the work that side B had done or begun when it was stopped."""
    return Stop(executions=int(trial.measurement["executions"]) + 1 if trial.stopped else 0)
