"""`reduce bisect`: the first release of a package on which a program is slow."""

import itertools
import math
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
from reducer.errors import ReduceError
from reducer.progress import Progress
from reducer.report.result import FORMAT
from reducer.trials import releases
from reducer.trials.trial import Job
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
    oracle = parse(options.oracle) if options.oracle else Undecided(two_sides=True)
    run = _Releases(package, options, oracle, progress)
    fast, slow = run.on(str(first), 0), run.on(str(last), 0)
    oracle = decided(oracle, Sides(slow, fast))
    if isinstance(oracle, SideRatio) and not options.oracle:
        oracle = replace(oracle, threshold=max(1.5, round(math.sqrt(oracle.figure(Sides(slow, fast))), 1)))
        progress.note(f"Picked the oracle '{oracle}', with {package} {first} as side A.")
    tried: dict[str, dict[str, Any]] = {}

    def is_slow(version: str) -> bool | None:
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
            progress.note(f"Skipping {package} {version}: {reason}.")
            tried[version] = {"version": version, "skipped": reason}
            return None
        verdict = sorted(verdicts, key=lambda verdict: verdict.margin)[len(verdicts) // 2]
        tried[version] = {"version": version, "figure": verdict.figure or 0.0, "slow": verdict.holds}
        return verdict.holds

    found: dict[str, Any] = {"status": "not_slow", "last_good": None, "first_bad": None}
    is_bad, is_good = ("bad", "good") if isinstance(oracle, Wrong) else ("slow", "fast")
    if isinstance(oracle, Wrong) and (unfit := oracle.unfit(Sides(slow, fast))):
        raise ReduceError(f"{options.program} {unfit}")
    if (is_first_slow := is_slow(str(first))) is None:
        raise ReduceError(f"On {package} {first}, it fails in another way. Give a release on which it runs as --good.")
    if is_first_slow:
        message = f"It is already {is_bad} on {package} {first}. Give an earlier release as --good."
    elif not is_slow(str(last)):
        message = f"It does not meet {oracle} on {package} {last}, so there is nothing to bisect."
    else:
        listed = itertools.takewhile(lambda version: Version(version) > first, releases.releases(str(last), package))
        between = [version for version in listed if Version(version) < last][::-1]
        last_good, first_bad = narrow([str(first), *between, str(last)], is_slow)
        found = {"status": "found", "last_good": last_good, "first_bad": first_bad}
        message = f"The first {is_bad} release is {package} {first_bad}; the last {is_good} one is {last_good}."
        if gap := [v for v in between if Version(last_good) < Version(v) < Version(first_bad)]:
            message += f" {', '.join(gap)} lie between them and could not be tried."
    lead = lead_of(oracle)
    header = {"format": FORMAT, "package": package, "oracle": str(oracle), "unit": lead.unit if lead else ""}
    return (
        header | found | {"tried": sorted(tried.values(), key=lambda row: Version(row["version"])), "message": message}
    )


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
                trial = runner.run(
                    replace(job, stop=first_stop(self.oracle)) if isinstance(self.oracle, Wrong) else job
                )
            self._measured[version, repeat] = baseline.checked(trial, subject, "b").measurement
        return self._measured[version, repeat]
