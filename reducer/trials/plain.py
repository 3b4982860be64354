"""Makes a trial's times those of plain `python`, by a second run that watches nothing, where watching mattered."""

from collections.abc import Callable
from dataclasses import replace

from oracles import Measurement
from oracles.reading import Stop
from reducer.trials.trial import Job, Stopped, Trial

# A watched call goes through jax's Python, which takes 0.1 ms with few arguments, and this with hundreds.
DISPATCH_SECONDS = 2e-3
# At most this much of that is counted in the call's run time, even on a busy machine.
LAUNCH_SECONDS = 1e-4
# An error under this share of the wall time, or under this many seconds, is less than that between any two runs.
HARMLESS_SHARE, HARMLESS_SECONDS = 0.1, 0.05
TOO_HIGH = "Watching the program slowed it, and it could not be run again within the budget: its wall time is too high."


def as_plain(trial: Trial, job: Job, focus: str, run: Callable[[Job], Trial]) -> Trial:
    """`trial` is that of `job`. If the true wall time cannot be had, it is listed in the details as `unmeasured`."""
    if trial.measurement.target:  # its wall time is never judged
        return trial
    if job.plain or job.calls or not may_be_inflated(trial.measurement):
        return trial
    stops_by_wall_time = focus == "wall_time" and job.stop.met is not None
    if trial.stopped is Stopped.TIME or trial.stopped and not stops_by_wall_time:
        return _without_wall_time(trial)  # another run could not be stopped at the same point
    plain = run(_unwatched(job, job.stop if stops_by_wall_time else Stop()))
    if plain.error or plain.stopped is Stopped.TIME:
        return _without_wall_time(trial, TOO_HIGH)
    return _with_times_of(plain, trial)


def may_be_inflated(watched: Measurement) -> bool:
    wall, running = watched["wall_time"], watched["run_time"]
    repeated_calls = max(0, watched["executions"] - watched["compiles"])
    dispatching = min(repeated_calls * DISPATCH_SECONDS, wall - watched["compile_time"])
    # Unless it is awaited, a computation runs beside the rest of the program.
    overlap = min(running, wall - running)
    return dispatching + overlap > max(HARMLESS_SECONDS, HARMLESS_SHARE * wall)


def _unwatched(job: Job, stop: Stop) -> Job:
    """The same program in the same setting, with nothing to collect."""
    setting = ("side", "original", "fresh", "alone", "data", "files", "variables", "repeat", "time_limit", "exclusive")
    return Job(job.source, plain=True, stop=stop, **{name: getattr(job, name) for name in setting})


def _without_wall_time(trial: Trial, *warnings: str) -> Trial:
    added = {"unmeasured": ["wall_time"], "warnings": warnings}
    details = {name: [*trial.details.get(name, ()), *items] for name, items in added.items()}
    return replace(trial, details={**trial.details, **details})


def _with_times_of(plain: Trial, trial: Trial) -> Trial:
    watched, wall = trial.measurement, plain.measurement["wall_time"]
    if trial.stopped or plain.stopped:  # they did not do the same work, so their parts cannot be compared
        return replace(trial, measurement=replace(watched, metrics={**watched.metrics, "wall_time": wall}))
    after_compiling = max(0.0, wall - plain.measurement["compile_time"])
    excess = max(0.0, watched["run_time"] - after_compiling)
    # Long runs may have overlapped with compiling, so only what launching can account for is taken off.
    launching = min(watched["run_time"], watched["executions"] * LAUNCH_SECONDS)
    inflated = min(1.0, excess / launching) if launching else 0.0

    def run_time(seconds: float, runs: float) -> float:
        return seconds - inflated * min(seconds, runs * LAUNCH_SECONDS)

    running = run_time(watched["run_time"], watched["executions"])
    in_python = sum(line.python_time for line in watched.python)
    share = after_compiling / in_python if in_python > after_compiling else 1.0
    measurement = replace(
        watched,
        # A result that the program drops is not awaited in a plain run, but Python cannot end before it is made.
        metrics={**watched.metrics, "run_time": running, "wall_time": max(wall, running)},
        computations=[replace(c, run_time=run_time(c.run_time, c.runs)) for c in watched.computations],
        python=[replace(line, python_time=share * line.python_time) for line in watched.python],
    )
    functions = [f | {"run_time": run_time(f["run_time"], f["runs"])} for f in trial.details.get("functions", ())]
    return replace(trial, measurement=measurement, details={**trial.details, "functions": functions})
