"""Runs of one program on the releases of a package, and what they prove."""

import functools
import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from packaging.version import Version

from oracles import Measurement, Oracle, Sides
from oracles.builtin import CallRatio, Comparison
from oracles.choose import LEAST_RATIO, measurable
from oracles.faults import Wrong
from oracles.gauges.base import TIMING_NOISE, first_stop
from reducer.claim.noise import Decision, Noise, Proof, log_of, prove
from reducer.errors import ReduceError
from reducer.progress import Progress
from reducer.targets import limits
from reducer.trials import environment
from reducer.trials.environment import Interpreter
from reducer.trials.plain import as_plain
from reducer.trials.trial import Job, Stopped, Trial
from reducer.workflows import baseline
from reducer.workflows.checking import local_runner
from reducer.workflows.options import Options
from reducer.workflows.subject import Subject, prepare

# A bisection never comes back to a verdict. A stall of the machine only adds time, so "slow" takes a second run.
NEVER_UNDONE = Proof(risk=0.05, least_runs=2, most_runs=5)
# The modules by which jax finds an accelerator.
PLUGIN_MODULES = {"jax_plugins", "libtpu"}


class OnAnotherDevice(ReduceError):
    """jax only logs a plugin that fails to start, and goes on with the CPU."""

    def __init__(self, release: str, platform: str, expected: str) -> None:
        self.reason = f"it ran on the {platform.upper()}, and not on the {expected.upper()}"
        super().__init__(
            f"With {release}, {self.reason}. Its plugin may not fit your driver. Choose another release, "
            "or set JAX_PLATFORMS=cpu to bisect on the CPU."
        )


class ReleaseRuns:
    def __init__(self, package: str, options: Options, oracle: Oracle, progress: Progress) -> None:
        """`oracle` only says what to measure, and may be undecided."""
        self.package, self._oracle, self._progress = package, oracle, progress
        self._options = replace(options, oracle="")
        self._runs: dict[str, list[Measurement]] = defaultdict(list)
        self._subjects: dict[str, Subject] = {}
        self._platform = ""
        self.needs = oracle.needs
        """Of the oracle once it is decided. A true wall time takes a second run, which other metrics can spare."""

    @functools.cached_property
    def own(self) -> Interpreter:
        python = self._options.python
        return environment.inspect(environment.find_python(python) if python else environment.default_python())

    def on(self, version: str, repeat: int = 0) -> Measurement:
        """Raises a `ReduceError` if the release cannot be installed, or the program does not run as it should."""
        while len(self._runs[version]) <= repeat:
            self._runs[version].append(self._measure(version))
        return self._runs[version][repeat]

    def holds(self, oracle: Oracle, version: str, side_a: str) -> bool:
        def sides(repeat: int) -> Sides:
            return Sides(self.on(version, repeat), self.on(side_a, repeat) if oracle.needs.two_sides else None)

        first = oracle.judge(sides(0))
        if not first.noisy or oracle.needs.two_sides and version == side_a:
            return first.holds
        return self._is_proven(lambda repeat: oracle.judge(sides(repeat)).margin, 1 + oracle.needs.two_sides)

    def is_a_rise(self, lead: Comparison, before: str, after: str) -> bool:
        def margin(repeat: int) -> float:
            self.on(before, repeat)
            # All of its runs count, so that one stall does not hide the rise after it.
            earlier = statistics.median_low(_cost(lead, run) for run in self._runs[before])
            return _cost(lead, self.on(after, repeat)) / earlier / LEAST_RATIO

        return margin(0) >= 1 if lead.metric == "compiles" else self._is_proven(margin, 2)

    def figure(self, oracle: Oracle, version: str, side_a: str) -> float:
        """The median of all that was measured."""
        pairs = itertools.product(self._runs[version], self._runs[side_a])
        return statistics.median(oracle.judge(Sides(*pair)).figure or 0.0 for pair in pairs)

    def cost(self, lead: Comparison, version: str) -> float:
        return statistics.median_low(_cost(lead, run, floor=False) for run in self._runs[version])

    def _is_proven(self, margin: Callable[[int], float], timings: int) -> bool:
        """That a margin is over 1. It is made of so many timings, each with its own noise."""
        logs, noise, decision = list[float](), Noise.guessed(TIMING_NOISE * math.sqrt(timings)), Decision.AGAIN
        while decision is Decision.AGAIN:
            logs.append(log_of(margin(len(logs))))
            decision = prove(logs, noise.after(logs).level, NEVER_UNDONE)
        return decision is Decision.YES

    def _measure(self, version: str) -> Measurement:
        if version not in self._subjects:
            self._subjects[version] = self._subject(version)
        self._progress.stage(f"measuring {self.package} {version}")
        subject = self._subjects[version]
        trial = baseline.checked(self._run(subject), subject, "b")
        if not any(self._runs.values()):
            for sentence in limits.left_out(trial, subject.entry.place):
                self._progress.note(sentence)
        measurement = trial.measurement
        self._platform = self._platform or self._own_platform(version) or measurement.platform
        if measurement.platform not in ("", self._platform):
            raise OnAnotherDevice(f"{self.package} {version}", measurement.platform, self._platform)
        return measurement

    def _own_platform(self, measured: str) -> str:
        """Where the program runs with the user's own release. Without a plugin, there is nothing to fall back from."""
        if self._options.target or self._is_installed(measured) or PLUGIN_MODULES.isdisjoint(self.own.providers):
            return ""
        self._progress.stage("measuring in your own environment, to see its device")
        own = replace(prepare(self._options, self._progress), oracle=self._oracle)
        return self._run(own).measurement.platform

    def _is_installed(self, version: str) -> bool:
        return self.own.versions.get(self.package) == version

    def _subject(self, version: str) -> Subject:
        pins = () if self._is_installed(version) else (f"{self.package}=={version}",)
        nightly = self._options.nightly if Version(version).is_prerelease else ""
        subject = prepare(replace(self._options, b=(*self._options.b, *pins), nightly=nightly), self._progress)
        entry = replace(subject.entry, name=f"{subject.entry.name} on {self.package} {version}")
        return replace(subject, oracle=self._oracle, entry=entry)

    def _run(self, subject: Subject) -> Trial:
        needs = self._oracle.needs
        job = Job(subject.entry.source, original=True, fresh=True, calls=needs.calls, hlo=needs.hlo)
        job = replace(job, time_limit=self._options.budget_seconds or job.time_limit)
        with local_runner(subject, self._progress) as runner:
            trial = runner.run(replace(job, stop=first_stop(self._oracle)) if isinstance(self._oracle, Wrong) else job)
            if not trial.error and "wall_time" in (self.needs.focus, *self.needs.reads):
                trial = as_plain(trial, job, needs.focus, runner.run)
        if trial.stopped is Stopped.TIME:
            self._progress.note(
                f"{subject.entry.name} reached the limit of {job.time_limit:.0f} s for one run, "
                "and is judged by what it did until then. With --budget, a run may take all that is left."
            )
        return trial


def _cost(lead: Comparison, run: Measurement, floor: bool = True) -> float:
    """With the floor, a change between two figures that are too small to measure is no change."""
    if isinstance(lead, CallRatio):
        return max(lead.figure(Sides(run)), floor * 1.0)
    return max(run[lead.metric], floor * measurable(lead.metric))
