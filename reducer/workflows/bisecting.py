"""`reduce bisect`: the first release of a package on which a program is slow, and every other that made it slower."""

import functools
import itertools
import math
import shlex
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from oracles import Oracle, Sides
from oracles.builtin import SideRatio, lead_of
from oracles.choose import LEAST_RATIO, Undecided, decided
from oracles.faults import Fails, Wrong
from oracles.parse import parse
from reducer import deadline
from reducer.errors import ReduceError
from reducer.progress import Progress
from reducer.report import bisection as sentences
from reducer.report.result import FORMAT
from reducer.search.narrowing import look_back, narrow, rises
from reducer.targets import compilers
from reducer.targets.limits import NoCompiler
from reducer.trials import releases
from reducer.workflows.options import Options
from reducer.workflows.release_runs import OnAnotherDevice, ReleaseRuns
from reducer.workflows.subject import check_target

# The probe does not run on an earlier one.
OLDEST_JAX = "0.4.30"
# A ref such as `main` or `v1.2` looks like a package or a release.
FOR_REFS = "For a commit, a branch or a tag, put git: before it, as in git:main."


def bisect(options: Options, good: str, bad: str, progress: Progress) -> dict[str, Any]:
    """With no `good`, one is looked for. With no `bad`, or only a package's name, it is the installed release."""
    check_target(options)
    package = _package(good, bad)
    oracle = parse(options.oracle) if options.oracle else Undecided(two_sides=True)
    runs = ReleaseRuns(package, options, oracle, progress)
    if not (bad := "" if _is_a_name(bad) else bad) and package not in runs.own.versions:
        raise ReduceError(
            f"{runs.own.path} has no package named {package}. {FOR_REFS} "
            f"For a package, name a slow release, as in --bad {package}==1.2."
        )
    first, last = good and _release(good, "--good"), _release(bad or runs.own.versions[package], "--bad")
    if first and Version(first) >= Version(last):
        raise ReduceError(
            f"--good must be an earlier release than --bad, and {package} {first} is not before {last}. {FOR_REFS}"
        )
    bisection = _Bisection(runs, oracle, first, last, options, progress)
    try:
        with deadline.within(options.countdown()):
            return bisection.run()
    except deadline.OutOfTime:
        return bisection.so_far()


def _package(*specs: str) -> str:
    names = {canonicalize_name(spec.partition("==")[0]) for spec in specs if "==" in spec or _is_a_name(spec)}
    if len(names) > 1:
        both = " and ".join(sorted(names))
        raise ReduceError(f"--good and --bad must be releases of one package, not of {both}. {FOR_REFS}")
    return min(names, default="jax")


def _is_a_name(spec: str) -> bool:
    return spec.replace("-", "_").isidentifier()


def _release(spec: str, flag: str) -> str:
    try:
        return str(Version(spec.rpartition("==")[2]))
    except InvalidVersion:
        raise ReduceError(
            f"{flag} takes a release, such as jax==0.4.31 or diffrax==0.5.0, not {spec!r}. {FOR_REFS}"
        ) from None


class _Bisection:
    def __init__(
        self, runs: ReleaseRuns, oracle: Oracle, first: str, last: str, options: Options, progress: Progress
    ) -> None:
        """`first` is the good end, or empty until one is found."""
        self.runs, self.package, self.options, self.progress = runs, runs.package, options, progress
        self.oracle, self.first, self.last = oracle, first, last
        self._slow: dict[str, bool] = {}
        self._skipped: dict[str, str] = {}
        self._found: dict[str, Any] = {"last_good": None, "first_bad": None, "steps": [], "newest": []}

    def run(self) -> dict[str, Any]:
        package, last = self.package, self.last
        newest_nightly = self._newest_nightly()  # first, so that a mistyped index costs no install
        self.runs.on(last)
        is_alone = not (self.first or self.oracle.needs.two_sides)
        if is_alone and not self.runs.holds(oracle := self._decided(last), last, last):
            return self._result(f"It does not meet {oracle} on {package} {last}, so there is nothing to bisect.")
        if not (self.first or self._find_a_good_one()):
            return self._result(sentences.no_good_release(package, last, self._in_order(self._slow)))
        first, self.oracle = self.first, self._decided(self.first)
        self.runs.needs = self.oracle.needs
        if not self.options.oracle:
            self.progress.note(f"Picked the oracle '{self.oracle}', with {package} {first} as side A.")
        if isinstance(self.oracle, Wrong) and (unfit := self.oracle.unfit(self._ends(first))):
            raise ReduceError(f"{self.options.program} {unfit}")
        if (is_first_slow := self._is_slow(first)) is None:
            raise ReduceError(
                f"On {package} {first}, it fails in another way. Give a release on which it runs as --good."
            )
        if is_first_slow:
            advice = "Give an earlier release as --good, or none."
            return self._result(f"It is already {self._words.bad} on {package} {first}. {advice}")
        if not self._is_slow(last):
            return self._result(f"It does not meet {self.oracle} on {package} {last}, so there is nothing to bisect.")
        return self._narrow(newest_nightly)

    def _narrow(self, newest_nightly: str) -> dict[str, Any]:
        """The answer comes first, so that the end of the budget or a failure can only cost what is added to it."""
        ends = narrow(self._releases, self._is_slow)
        self._found["last_good"], self._found["first_bad"] = ends
        try:
            self._found["last_good"], self._found["first_bad"] = narrow(self._nightlies(*ends), self._is_slow)
            self._find_steps()
            self._try_the_newest(next(releases.releases("", self.package)), newest_nightly)
        except ReduceError as error:
            return self._result(f"The search went no further: {error}")
        return self._result()

    def _find_a_good_one(self) -> bool:
        earlier = [v for v in releases.releases(self.last, self.package) if self._may_be_good(v)]
        self.first = look_back(earlier[::-1], self._is_good) or ""
        if self.first:
            self._slow = {}  # an oracle that is not decided yet may have been another for each
            self.progress.note(f"{self.package} {self.first} is a good release.")
        return bool(self.first)

    def _may_be_good(self, version: str) -> bool:
        oldest_jax = compilers.OLDEST_RELEASE if self.options.target else Version(OLDEST_JAX)
        return (oldest_jax if self.package == "jax" else Version("0")) <= Version(version) < Version(self.last)

    def _is_good(self, version: str) -> bool | None:
        try:
            self._check(version)
            oracle = self._decided(version)
            lead = lead_of(oracle)
            if not oracle.needs.two_sides:
                is_good = not self.runs.holds(oracle, version, version)
            elif lead and oracle != self.oracle and not self.runs.is_a_rise(lead, version, self.last):
                is_good = False  # of all the metrics, one that is too small to measure will often differ
            else:
                is_good = self.runs.holds(oracle, self.last, version)
        except ReduceError as error:
            self._skip(version, error)
            return None
        self._slow[version] = not is_good
        return is_good

    def _is_slow(self, version: str) -> bool | None:
        if version not in self._slow and version not in self._skipped:
            try:
                self._check(version)
                self._slow[version] = self.runs.holds(self.oracle, version, self.first)
            except ReduceError as error:
                self._skip(version, error)
        return self._slow.get(version)

    def _check(self, version: str) -> None:
        slow, other = self.runs.on(self.last), self.runs.on(version)
        if isinstance(self.oracle, Fails) and self.oracle.is_another_on_this_release(slow, other):
            raise ReduceError("it fails otherwise")

    def _skip(self, version: str, error: ReduceError) -> None:
        self._skipped[version] = _why_skipped(error)
        self.progress.note(f"Skipping {self.package} {version}: {self._skipped[version]}.")

    def _ends(self, good: str) -> Sides:
        return Sides(self.runs.on(self.last), self.runs.on(good))

    def _decided(self, good: str) -> Oracle:
        oracle = decided(self.oracle, ends := self._ends(good))
        if isinstance(oracle, SideRatio) and not self.options.oracle:
            return replace(oracle, threshold=max(LEAST_RATIO, round(math.sqrt(oracle.figure(ends)), 1)))
        return oracle

    @functools.cached_property
    def _releases(self) -> list[str]:
        return _from_to(self.first, self.last, releases.releases(self.last, self.package))

    def _nightlies(self, before: str, after: str) -> list[str]:
        """Between two versions, and with them."""
        try:
            listed = releases.nightlies(self.options.nightly, after, self.package) if self.options.nightly else ()
            return _from_to(before, after, (version for version in listed if Version(version).is_prerelease))
        except releases.CannotInstall:  # the index does not go back so far
            return [before, after]

    def _newest_nightly(self) -> str:
        try:
            return next(releases.nightlies(self.options.nightly, "", self.package)) if self.options.nightly else ""
        except releases.CannotInstall as error:
            raise ReduceError(f"Found no build of {self.package} at --nightly. Check its address.\n{error}") from None

    def _find_steps(self) -> None:
        if (lead := lead_of(self.oracle)) is None:
            return
        is_a_rise = functools.partial(self.runs.is_a_rise, lead)
        for ends in rises(self._releases, self._is_slow, is_a_rise):
            finer = [ends] if self._measured_between(*ends) else rises(self._nightlies(*ends), self._is_slow, is_a_rise)
            for before, after in finer:
                self._found["steps"].append((before, after))

    def _measured_between(self, before: str, after: str) -> bool:
        """Whether the rise is spread over several releases."""
        return any(version in self._slow for version in _from_to(before, after, self._releases[::-1])[1:-1])

    def _try_the_newest(self, release: str, nightly: str) -> None:
        later = [nightly] if nightly and Version(nightly) > Version(release) else []
        for version in (release, *later):
            if Version(version) >= Version(self.last):
                self._is_slow(version)
                self._found["newest"].append(version)

    def so_far(self) -> dict[str, Any]:
        """What is known when the budget ends, and the options that go on from there."""
        ended = f"The budget of {self.options.budget} ended before"
        if self._found["first_bad"]:
            return self._result(f"{ended} all steps and the newest release were tried.") | {"timed_out": True}
        good = max((version for version, slow in self._slow.items() if not slow), key=Version, default=self.first)
        bad = min((version for version, slow in self._slow.items() if slow), key=Version, default=self.last)
        words = ["--good", f"{self.package}=={good}"] if good else []
        words += ["--bad", f"{self.package}=={bad if good else self.last}"]
        if self.options.oracle or self.first and self._slow:
            words += ["--oracle", self.options.oracle or str(self.oracle)]
        message = f"{ended} the release was found. To go on, give a larger --budget and {shlex.join(words)}"
        return self._result(message) | {"status": "unconfirmed", "timed_out": True}

    @property
    def _words(self) -> sentences.Words:
        return sentences.OF_A_FAULT if isinstance(self.oracle, Wrong) else sentences.OF_A_COST

    def _result(self, message: str = "") -> dict[str, Any]:
        # With no good release, the figures are those against the slow one.
        side_a = self.first or self.last
        oracle = self._decided(side_a) if self._slow and not self.first else self.oracle
        lead, tried = lead_of(oracle), dict[str, dict[str, Any]]()
        for version in self._in_order([*self._slow, *self._skipped]):
            tried[version] = {"version": version}
            if version in self._skipped:
                tried[version]["skipped"] = self._skipped[version]
            else:
                tried[version] |= {
                    "figure": self.runs.figure(lead or oracle, version, side_a),
                    "slow": self._slow[version],
                }
        result = {
            "format": FORMAT,
            "package": self.package,
            "oracle": str(oracle) if self._slow else self.options.oracle,
            "metric": lead.metric if lead else "",
            "unit": lead.unit if lead else "",
            "status": "found" if self._found["first_bad"] else "not_slow",
            "last_good": self._found["last_good"],
            "first_bad": self._found["first_bad"],
            "steps": [self._step(*ends) for ends in self._found["steps"]],
            "newest": [tried[version] for version in self._found["newest"]],
            "timed_out": False,
            "tried": list(tried.values()),
        }
        lines = sentences.found(result, self._words) if result["first_bad"] else []
        return result | {"message": "\n".join(filter(None, [*lines, message]))}

    def _step(self, before: str, after: str) -> dict[str, Any]:
        lead = lead_of(self.oracle)
        assert lead
        costs = [self.runs.cost(lead, version) for version in (before, after)]
        return {"before": before, "after": after, "costs": costs, "unit": "ratio" if lead.needs.calls else lead.metric}

    @staticmethod
    def _in_order(versions: Iterable[str]) -> list[str]:
        return sorted(set(versions), key=Version)


def _why_skipped(error: ReduceError) -> str:
    if isinstance(error, OnAnotherDevice):
        return error.reason
    if isinstance(error, NoCompiler):
        return "it has no working compiler for the target"
    return "it cannot be installed" if isinstance(error, releases.CannotInstall) else "the program fails on it"


def _from_to(first: str, last: str, newest_first: Iterable[str]) -> list[str]:
    later = itertools.takewhile(lambda version: Version(version) > Version(first), newest_first)
    return [first, *reversed([version for version in later if Version(version) < Version(last)]), last]
