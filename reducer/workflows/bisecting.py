"""`reduce bisect`: the first release of a package on which a program is slow."""

import itertools
import math
import shlex
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from oracles import Measurement, Oracle, Sides
from oracles.builtin import SideRatio, lead_of
from oracles.choose import Undecided, decided
from oracles.faults import Fails, Wrong
from oracles.gauges.base import first_stop
from oracles.parse import parse
from reducer import deadline
from reducer.errors import ReduceError
from reducer.progress import Progress
from reducer.report.result import FORMAT
from reducer.trials import releases
from reducer.trials.trial import Job, Stopped
from reducer.workflows import baseline
from reducer.workflows.checking import local_runner
from reducer.workflows.options import Options
from reducer.workflows.subject import prepare

# A figure this close to the threshold is measured again.
CLOSE, MAX_RUNS = 1.5, 3


def bisect(options: Options, good: str, bad: str, progress: Progress) -> dict[str, Any]:
    names = {canonicalize_name(spec.partition("==")[0]) for spec in (good, bad) if "==" in spec}
    if len(names) > 1:
        raise ReduceError(f"--good and --bad must be releases of one package, not of {' and '.join(sorted(names))}.")
    package, first, last = min(names, default="jax"), _release(good, "--good"), _release(bad, "--bad")
    if first >= last:
        raise ReduceError(f"--good must be an earlier release than --bad, and {first} is not before {last}.")
    bisection = _Bisection(package, str(first), str(last), options, progress)
    try:
        with deadline.within(options.countdown()):
            return bisection.run()
    except deadline.OutOfTime:
        return bisection.so_far()


class _Bisection:
    def __init__(self, package: str, first: str, last: str, options: Options, progress: Progress) -> None:
        self.package, self.first, self.last, self.options, self.progress = package, first, last, options, progress
        self.oracle = parse(options.oracle) if options.oracle else Undecided(two_sides=True)
        self._releases = _Releases(package, options, self.oracle, progress)
        self._tried: dict[str, dict[str, Any]] = {}

    def run(self) -> dict[str, Any]:
        package, first, last = self.package, self.first, self.last
        oracle = self._decide_oracle()
        is_bad, is_good = ("bad", "good") if isinstance(oracle, Wrong) else ("slow", "fast")
        if (is_first_slow := self._is_slow(first)) is None:
            raise ReduceError(
                f"On {package} {first}, it fails in another way. Give a release on which it runs as --good."
            )
        if is_first_slow:
            return self._result(f"It is already {is_bad} on {package} {first}. Give an earlier release as --good.")
        if not self._is_slow(last):
            return self._result(f"It does not meet {oracle} on {package} {last}, so there is nothing to bisect.")
        listed = itertools.takewhile(lambda v: Version(v) > Version(first), releases.releases(last, package))
        between = [version for version in listed if Version(version) < Version(last)][::-1]
        last_good, first_bad = narrow([first, *between, last], self._is_slow)
        message = f"The first {is_bad} release is {package} {first_bad}; the last {is_good} one is {last_good}."
        if gap := [v for v in between if Version(last_good) < Version(v) < Version(first_bad)]:
            message += f" {', '.join(gap)} lie between them and could not be tried."
        return self._result(message) | {"status": "found", "last_good": last_good, "first_bad": first_bad}

    def so_far(self) -> dict[str, Any]:
        """What is known when the budget ends, and the options that go on from there."""
        judged = {version: row["slow"] for version, row in self._tried.items() if "slow" in row}
        good = max((version for version, slow in judged.items() if not slow), key=Version, default=self.first)
        bad = min((version for version, slow in judged.items() if slow), key=Version, default=self.last)
        words = ["--good", f"{self.package}=={good}", "--bad", f"{self.package}=={bad}"]
        if judged:
            words += ["--oracle", self.options.oracle or str(self.oracle)]
        message = f"The budget of {self.options.budget} ended before the release was found. "
        message += f"To go on, give a larger --budget and {shlex.join(words)}"
        return self._result(message) | {"status": "unconfirmed", "timed_out": True}

    def _decide_oracle(self) -> Oracle:
        fast, slow = self._releases.on(self.first, 0), self._releases.on(self.last, 0)
        ends = Sides(slow, fast)
        oracle = decided(self.oracle, ends)
        if isinstance(oracle, SideRatio) and not self.options.oracle:
            oracle = replace(oracle, threshold=max(1.5, round(math.sqrt(oracle.figure(ends)), 1)))
            self.progress.note(f"Picked the oracle '{oracle}', with {self.package} {self.first} as side A.")
        if isinstance(oracle, Wrong) and (unfit := oracle.unfit(ends)):
            raise ReduceError(f"{self.options.program} {unfit}")
        self.oracle = oracle
        return oracle

    def _is_slow(self, version: str) -> bool | None:
        oracle, run = self.oracle, self._releases
        fast, slow = run.on(self.first, 0), run.on(self.last, 0)
        try:
            if isinstance(oracle, Fails) and oracle.is_another_on_this_release(slow, run.on(version, 0)):
                raise ReduceError("it fails otherwise")
            verdicts = [oracle.judge(Sides(run.on(version, 0), fast))]
            while len(verdicts) < MAX_RUNS and verdicts[0].noisy and 1 / CLOSE < verdicts[0].margin < CLOSE:
                verdicts.append(oracle.judge(Sides(run.on(version, len(verdicts)), fast)))
        except ReduceError as error:
            reason = (
                "it cannot be installed" if isinstance(error, releases.CannotInstall) else "the program fails on it"
            )
            self.progress.note(f"Skipping {self.package} {version}: {reason}.")
            self._tried[version] = {"version": version, "skipped": reason}
            return None
        verdict = sorted(verdicts, key=lambda verdict: verdict.margin)[len(verdicts) // 2]
        self._tried[version] = {"version": version, "figure": verdict.figure or 0.0, "slow": verdict.holds}
        return verdict.holds

    def _result(self, message: str) -> dict[str, Any]:
        lead = lead_of(self.oracle)
        return {
            "format": FORMAT,
            "package": self.package,
            "oracle": str(self.oracle),
            "unit": lead.unit if lead else "",
            "status": "not_slow",
            "last_good": None,
            "first_bad": None,
            "timed_out": False,
            "tried": sorted(self._tried.values(), key=lambda row: Version(row["version"])),
            "message": message,
        }


def narrow(versions: list[str], is_slow: Callable[[str], bool | None]) -> tuple[str, str]:
    """The first is fast and the last slow. One for which `is_slow` gives None is passed over."""
    while len(versions) > 2:
        middle = len(versions) // 2
        slow = is_slow(versions[middle])
        versions = (
            versions[:middle] + versions[middle + 1 :]
            if slow is None
            else versions[: middle + 1]
            if slow
            else versions[middle:]
        )
    return versions[0], versions[1]


def _release(spec: str, flag: str) -> Version:
    try:
        return Version(spec.rpartition("==")[2])
    except InvalidVersion:
        raise ReduceError(f"{flag} takes a release, such as jax==0.4.31 or diffrax==0.5.0, not {spec!r}.") from None


class _Releases:
    def __init__(self, package: str, options: Options, oracle: Oracle, progress: Progress) -> None:
        self.package = package
        self.options, self.oracle, self.progress = replace(options, oracle=""), oracle, progress
        self._measured: dict[tuple[str, int], Measurement] = {}

    def on(self, version: str, repeat: int) -> Measurement:
        if (version, repeat) not in self._measured:
            subject = replace(
                prepare(replace(self.options, b=(f"{self.package}=={version}",)), self.progress), oracle=self.oracle
            )
            subject = replace(
                subject, entry=replace(subject.entry, name=f"{subject.entry.name} on {self.package} {version}")
            )
            self.progress.stage(f"measuring {self.package} {version}")
            needs = self.oracle.needs
            with local_runner(subject, self.progress) as runner:
                job = Job(subject.entry.source, original=True, fresh=True, calls=needs.calls, hlo=needs.hlo)
                job = replace(job, time_limit=self.options.budget_seconds or job.time_limit)
                trial = runner.run(
                    replace(job, stop=first_stop(self.oracle)) if isinstance(self.oracle, Wrong) else job
                )
            if trial.stopped is Stopped.TIME:
                self.progress.note(
                    f"{subject.entry.name} reached the limit of {job.time_limit:.0f} s for one run, "
                    "and is judged by what it did until then. With --budget, a run may take all that is left."
                )
            self._measured[version, repeat] = baseline.checked(trial, subject, "b").measurement
        return self._measured[version, repeat]
