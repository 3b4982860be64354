"""The first runs: of the user's own program, unmodified, in a fresh process."""

import contextlib
import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from oracles import Oracle, Sides, Verdict
from oracles.builtin import Script, SideRatio, Threshold, all_of, parts_of
from oracles.choose import Undecided, decided, round_down
from oracles.faults import FOR_ASSERTIONS, Wrong
from oracles.gauges.base import TIMING_NOISE, first_stop
from oracles.measurement import FAULTS, IN_BYTES
from oracles.reading import Stop
from reducer.claim.noise import STEP, Decision, decide
from reducer.errors import ReduceError
from reducer.probe.variables import of_devices
from reducer.program.pytest_case import PASSED
from reducer.targets import limits
from reducer.trials import environment
from reducer.trials.companions import as_far_as, run_with_script
from reducer.trials.deaths import KILLED
from reducer.trials.local import LocalExecutor, Setup
from reducer.trials.plain import HARMLESS_SECONDS, LAUNCH_SECONDS, as_plain
from reducer.trials.requirements import public_packages
from reducer.trials.runner import Runner
from reducer.trials.trial import Job, Stopped, Trial
from reducer.workflows.subject import Subject

FIRST_RUN_LIMIT = 600.0
TRACEBACK_LINES = 14
# How native code tells of what Landlock refused.
DENIED = re.compile(r".*(?:Permission denied|PERMISSION_DENIED|cross-device link|TPU is already in use).*")


@dataclass(frozen=True)
class Baseline:
    oracle: Oracle
    """With nothing left undecided."""
    sides: Sides
    trials: list[Trial]
    """Side B's first."""
    job: Job
    """Side B's."""
    took: float = 0.0
    """Seconds for all of its runs."""
    studied: Sequence[Trial] = ()
    """The runs that answered the job's inquiry, side B's first. Only the first of each side does."""
    is_healthy: bool = False
    """No oracle was given, and nothing is abnormal. `oracle` is then only a suggestion."""

    @property
    def verdict(self) -> Verdict:
        return Verdict(False) if self.is_healthy else self.oracle.judge(self.sides)

    @property
    def seconds(self) -> float:
        return self.trials[0].seconds

    def for_candidates(self, setup: Setup) -> Setup:
        details = self.trials[0].details
        varied = {name for side in setup.sides.values() for name in side.variables}
        devices = {name: value for name, value in details.get("device_variables", {}).items() if name not in varied}
        modules = tuple(details.get("modules", {}).values())
        return replace(setup, modules=modules, device_variables=devices, ends_with=details.get("ends_with", ""))

    @property
    def timed_out(self) -> bool:
        """Then a figure that is too low says nothing."""
        return any(trial.stopped is Stopped.TIME for trial in self.trials)

    @property
    def is_complete(self) -> bool:
        """No run that it needs was cut off by the budget."""
        return not self.timed_out and not any("wall_time" in t.details.get("unmeasured", ()) for t in self.trials)

    def fits_before(self, end: float) -> bool:
        """Whether there is time to measure it again."""
        return time.monotonic() + (1 + 2 * TIMING_NOISE) * self.took < end

    def against_threshold(self) -> "Baseline":
        """Side B alone, against a threshold between the two figures."""
        a, b = self.sides.a, self.sides.b
        assert a is not None
        parts = [
            Threshold(part.metric, round_down(math.sqrt(max(a[part.metric], b[part.metric] / 100) * b[part.metric])))
            if isinstance(part, SideRatio)
            else part
            for part in parts_of(self.oracle)
        ]
        return replace(self, oracle=all_of(parts), sides=Sides(b))


def measure(subject: Subject, runner: Runner, like: Job, started: float | None = None) -> Baseline:
    """`like` says what else to collect. All runs share the budget, which counts from `started`."""
    budget, stop = subject.options.budget_seconds, first_stop(subject.oracle)
    end = (started or time.monotonic()) + budget if budget else math.inf
    baselines = [measure_once(subject, runner, like, stop, end)]
    is_given = subject.oracle != Undecided()
    while is_given and len(baselines) < STEP.most_runs and _is_in_doubt(baselines) and baselines[-1].fits_before(end):
        again = measure_once(subject, runner, replace(like, repeat=len(baselines), inquiry=None), stop, end)
        if not again.is_complete and baselines[0].is_complete:
            break
        baselines.append(replace(again, oracle=baselines[0].oracle))
    middle = sorted(baselines, key=lambda baseline: baseline.verdict.margin)[(len(baselines) - 1) // 2]
    if len(baselines) > 1 and not _hangs_on_plain_times(subject, middle.trials[0]):
        middle = replace(middle, sides=_with_wall_times_of(baselines[0].sides, middle.sides))
    return replace(middle, job=replace(middle.job, inquiry=None), studied=baselines[0].trials)


def measure_once(subject: Subject, runner: Runner, like: Job, stop: Stop, end: float) -> Baseline:
    """Done by `end`, except that no run gets less than the time limit of `like`."""
    needs, started = subject.oracle.needs, time.monotonic()

    def run(job: Job, until: float, executor: LocalExecutor | None = None) -> Trial:
        left = FIRST_RUN_LIMIT if math.isinf(until) else round(until - time.monotonic(), 1)
        return runner.run(replace(job, time_limit=max(like.time_limit, left)), executor)

    # Side A may need as long as side B, to get as far.
    run_b = partial(run, until=(started + end) / 2 if needs.two_sides else end)
    job = replace(like, source=subject.entry.source, original=True, fresh=True, calls=needs.calls, hlo=needs.hlo)
    job = replace(job, stop=stop, time_limit=max(subject.options.budget_seconds or FIRST_RUN_LIMIT, like.time_limit))
    trials = [checked(run_with_script(run_b, job, subject.oracle, judged_later=True), subject, "b")]
    _check_origins(subject, trials[0], "b")
    trials[0] = _with_true_times(subject, trials[0], job, run_b)
    # Of a program that hangs before it has run anything, there is nothing to compare.
    if needs.two_sides and trials[0].stopped is Stopped.TIME and not trials[0].measurement["executions"]:
        trials.append(trials[0])
    elif needs.two_sides:
        # It gets its half even if side B was slow to stop. With less, two sides that both hang would seem to differ.
        run_a = partial(run, until=max(end, time.monotonic() + (end - started) / 2))
        trials.append(_run_a(subject, run_a, replace(job, side="a", stop=as_far_as(trials[0]))))
        _check_platforms(subject, *trials)
    sides = Sides(*(trial.measurement for trial in trials))
    if isinstance(subject.oracle, Wrong) and not trials[0].stopped and (unfit := subject.oracle.unfit(sides)):
        raise ReduceError(f"{subject.entry.name} {unfit}")
    baseline = Baseline(decided(subject.oracle, sides), sides, trials, job, time.monotonic() - started)
    is_given = subject.oracle != Undecided()
    if is_given and not baseline.verdict.holds and (why := limits.why_cut_short(trials[0], subject.entry.place)):
        raise ReduceError(f"{subject.entry.name} could not be judged. {why}")
    return baseline


def run_alone(subject: Subject, runner: Runner, job: Job) -> Trial:
    """Side B only, for a caller that compares many. A plain run follows only if the verdict hangs on it."""
    trial = checked(runner.run(job), subject, "b")
    _check_origins(subject, trial, "b")
    return _with_true_times(subject, trial, job, runner.run) if _hangs_on_plain_times(subject, trial) else trial


def _with_true_times(subject: Subject, trial: Trial, job: Job, run: Callable[[Job], Trial]) -> Trial:
    focus = subject.oracle.needs.focus
    is_about_costs = focus not in FAULTS and not isinstance(subject.oracle, Script)
    is_needed = job.repeat <= 0 or _hangs_on_plain_times(subject, trial)
    return as_plain(trial, job, focus, run) if is_about_costs and is_needed else trial


def _hangs_on_plain_times(subject: Subject, trial: Trial) -> bool:
    """Otherwise they are only shown, and those of the first run will do."""
    needs, launching = subject.oracle.needs, trial.measurement.metrics.get("executions", 0) * LAUNCH_SECONDS
    metrics = (needs.focus, *needs.reads)
    return "wall_time" in metrics or "run_time" in metrics and launching > HARMLESS_SECONDS


def _with_wall_times_of(first: Sides, later: Sides) -> Sides:
    pairs = [(old, new) for old, new in ((first.b, later.b), (first.a, later.a)) if old and new]
    return Sides(*(replace(new, metrics={**new.metrics, "wall_time": old["wall_time"]}) for old, new in pairs))


def _run_a(subject: Subject, run: Callable[..., Trial], job: Job) -> Trial:
    with on_side_a(subject) as (other, executor):
        job, run = replace(job, source=other.entry.source), partial(run, executor=executor)
        trial = run(job)
        _check_origins(other, trial, "a")
        return _with_true_times(subject, checked(trial, subject, "a"), job, run)


@contextlib.contextmanager
def on_side_a(subject: Subject) -> Iterator[tuple[Subject, LocalExecutor | None]]:
    """The program as side A has it, and an executor of its own if its files are not side B's."""
    if not any(side.git_ref for side in subject.sides.values()):
        yield subject, None
        return
    with subject.checked_out("a") as other, contextlib.closing(LocalExecutor(other.setup(subject.oracle))) as executor:
        yield other, executor


def _check_origins(subject: Subject, trial: Trial, side: str) -> None:
    """A commit's side that imports the working tree's code, or an installed copy of it, is compared with itself."""
    if subject.export is None:
        return
    repository, folder = subject.export
    modules = {name: Path(path) for name, path in trial.details.get("modules", {}).items()}
    foreign = [
        name for name, path in modules.items() if path.is_relative_to(repository) and not path.is_relative_to(folder)
    ]
    # An installed module whose path is the end of one of the commit's is a copy of that.
    own = {path.parts[-n:] for path in folder.rglob("*.py") for n in range(1, len(path.relative_to(folder).parts) + 1)}
    foreign += [
        name
        for name, file in trial.details.get("installed", {}).items()
        if tuple(Path(file).parts[-len(name.split(".")) - file.endswith("__init__.py") :]) in own
        and _is_the_projects(name.partition(".")[0], subject.sides[side].python)
    ]
    if foreign:
        raise ReduceError(
            f"Side {side.upper()} should be git:{subject.sides[side].git_ref}, but its {foreign[0]} is not that "
            "commit's: it was installed, or the commit lacks it. "
            "Install the project with `pip install -e`, or not at all."
        )


def _is_the_projects(module: str, python: str) -> bool:
    """As opposed to a public package, which a file of the project's may be named after."""
    interpreter = environment.inspect(python)
    return not any(
        canonicalize_name(name) in public_packages(interpreter) for name in interpreter.providers.get(module, ())
    )


def _check_platforms(subject: Subject, b: Trial, a: Trial) -> None:
    platforms = [trial.measurement.platform for trial in (a, b)]
    is_asked = of_devices(subject.sides["a"].variables) != of_devices(subject.sides["b"].variables)
    if all(platforms) and platforms[0] != platforms[1] and not is_asked:
        raise ReduceError(
            "Side A ran on the {} and side B on the {}. Give both the same accelerator plugin; `reduce doctor` shows "
            "what each has. If you mean it, say --a JAX_PLATFORMS={}.".format(*map(str.upper, platforms), platforms[0])
        )


def _is_in_doubt(baselines: list[Baseline]) -> bool:
    if not all(b.verdict.noisy and b.verdict.margin > 0 and b.trials[0].stopped is not Stopped.TIME for b in baselines):
        return False
    return decide([math.log(b.verdict.margin) for b in baselines], TIMING_NOISE, STEP.risk) is Decision.AGAIN


def checked(trial: Trial, subject: Subject, side: str) -> Trial:
    name = subject.entry.name + (f" on side {side.upper()}" if len(subject.sides) > 1 else "")
    printed = trial.measurement.stdout * subject.entry.is_test + trial.details.get("stderr", "")
    limits.check_the_compiler(trial)
    if trial.error in KILLED.values():
        raise ReduceError(f"{name} was stopped at one of reduce's own limits: {trial.error}.")
    if (trial.error or "").endswith("(Killed)"):
        raise ReduceError(
            f"{name} was stopped for lack of memory: a trial may take 90% of what this machine, or its container, "
            "has free. Free some, or start from a smaller size."
        )
    fault, refused = trial.measurement.fault, trial.details.get("refused", ())
    if fault and (DENIED.search(fault.message) or any(refusal in fault.message for refusal in refused)):
        trial = replace(trial, error=f"{fault.what}: {fault.message}")  # the sandbox's doing, and no bug
    if trial.error:
        ending = "\n".join(f"    {line}" for line in trial.error.rstrip().splitlines()[-TRACEBACK_LINES:])
        if trial.error.startswith("it exited"):
            ending = "".join(f"    {line}\n" for line in printed.splitlines()[-TRACEBACK_LINES:]) + ending
        advice = f"Make it run with plain {'pytest' if subject.entry.is_test else 'python'} first."
        if "ModuleNotFoundError" in trial.error and side == "b":
            advice += f" It ran in {subject.sides[side].python}: if it needs another environment, give --python."
        elif subject.oracle.needs.focus != "error" and side == "b":
            asserts = trial.details.get("failed_a_check") or "AssertionError" in trial.error + printed
            advice += f" {FOR_ASSERTIONS}" if asserts else " To reduce this failure itself, give --oracle error."
        if target := subject.sides[side].target:
            advice += f" With --target {target.name}, it has only those devices, and no library of CUDA's."
        denied = trial.details.get("refused") or DENIED.findall(trial.error + "\n" + printed)
        if denied:
            advice = (
                f"If it runs with plain python, the sandbox is why: {denied[-1].strip()}\n"
                "Trials write only to their scratch copy and use no network. "
                "Lift that with --allow-write PATH or --allow-network."
            )
        raise ReduceError(f"{name} fails before anything is edited:\n{ending}\n{advice}")
    needs = subject.oracle.needs
    if not trial.details.get("counts_memory", True) and {needs.focus, *needs.reads} & set(IN_BYTES):
        raise ReduceError(
            f"{name} ran on a device that keeps no count of its memory, so that cannot be measured. "
            "If you set XLA_PYTHON_CLIENT_ALLOCATOR=platform, set XLA_PYTHON_CLIENT_PREALLOCATE=false in its place."
        )
    if trial.measurement.fault or trial.measurement.results:
        return trial
    if subject.entry.is_test and not trial.stopped and not PASSED.search(trial.measurement.stdout):
        raise ReduceError(f"{name} did not run:\n{printed.rstrip()[-500:]}\nName a test that pytest does not skip.")
    if subject.entry.is_test and not trial.stopped and "jax" not in trial.details["installed"]:
        raise ReduceError(f"{name} passes without importing jax, so there is nothing to measure. Name another test.")
    missing = [call for call in subject.oracle.needs.calls if call not in trial.measurement.calls]
    if missing:
        raise ReduceError(
            f"{name} never calls {missing[0]} outside jit. Name two callables that it calls with concrete arguments."
        )
    return trial
