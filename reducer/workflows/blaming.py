"""`reduce bisect` over commits: the first slow one, and the smallest set of its hunks that is slow."""

import contextlib
import functools
import math
import shlex
from collections.abc import Collection
from dataclasses import replace

from packaging.version import Version

from oracles import Oracle
from oracles.builtin import SideRatio, Threshold, lead_of
from oracles.choose import Undecided
from oracles.faults import Fails, Mismatch, Wrong
from oracles.parse import parse
from reducer import deadline
from reducer.errors import ReduceError
from reducer.gate.figures import Function
from reducer.gate.rulings import SAME_CAUSE, ids, is_side_ratio
from reducer.history import commits, hints, hunks, locating, yardstick
from reducer.history.checkout import Checkout
from reducer.history.commits import Stretch
from reducer.history.hunks import Hunk
from reducer.history.repository import Commit, Repository
from reducer.history.verdicts import SAME, Verdicts
from reducer.progress import Progress
from reducer.report.blame import Blame, Ending, Pin, Tried
from reducer.search.subsets import Subsets
from reducer.search.trail import BEYOND_LUCK
from reducer.trials import environment
from reducer.trials.trial import Stopped, Trial
from reducer.workflows import bisecting, gating, tree_runs
from reducer.workflows.bases import GIT, ref_of, without_commit
from reducer.workflows.options import Options
from reducer.workflows.subject import Subject, check_target, prepare
from reducer.workflows.tree_runs import TreeRuns

# What is asked of two forms if the user gave a threshold. A reduction keeps most of their gap in any case.
PAIR_RATIO = 2.0


def names_a_commit(*specs: str) -> bool:
    return any(spec.startswith(GIT) for spec in specs)


def blame(options: Options, good: str, bad: str, progress: Progress, known: Collection[str] = ()) -> Blame:
    """`bad` is empty for the working tree. What the `known` culprits of triage add to a ratio does not count."""
    if not good.startswith(GIT) or bad and not bad.startswith(GIT):
        raise ReduceError(
            "--good and --bad must both be commits, or both releases. "
            "For commits, give --good git:REF, and --bad git:REF unless it is the working tree."
        )
    check_target(options)
    oracle = parse(options.oracle) if options.oracle.strip() else Undecided(two_sides=True)
    try:
        with deadline.within(options.countdown()):
            subject = prepare(replace(options, oracle="", a=(), nightly=""), progress)
            with Repository.around(subject.entry.path.parent) as repository:
                subject = replace(subject, oracle=gating.to_measure(oracle, is_one_side=False))
                found = _Search(subject, oracle, repository, good, bad, known, progress).run()
            return _with_releases(found, options, progress) if found.ending is Ending.FOUND else found
    except deadline.OutOfTime:
        raise ReduceError("The budget ended before the first run. Give a larger --budget.") from None


def _with_releases(found: Blame, options: Options, progress: Progress) -> Blame:
    """If the guilty hunk raises a pin, one of the releases that it passes over is the cause."""
    if not found.pin or Version(found.pin.old) > Version(found.pin.new):
        return found
    (package, old, new), left = found.pin, deadline.seconds_left()
    options = replace(options, b=without_commit(options.b), budget=f"{max(1.0, left):.0f}" if left < math.inf else "")
    try:
        return replace(found, releases=bisecting.bisect(options, f"{package}=={old}", f"{package}=={new}", progress))
    except ReduceError as error:
        return replace(found, notes=(*found.notes, f"The releases of {package} could not be bisected: {error}"))


def _pair_oracle(oracle: Oracle, fast: float | None, slow: float | None) -> str:
    """One that compares two sides, and that these two figures meet with room to spare."""
    if isinstance(oracle, Mismatch) and not oracle.calls:
        return str(oracle)
    is_a_time = isinstance(oracle, Threshold) and oracle.metric.endswith("_time")
    if not (isinstance(oracle, SideRatio) or is_a_time) or fast is None or slow is None:
        return ""
    halfway = round(math.sqrt(slow / fast), 2) if fast else math.inf
    most = oracle.threshold if isinstance(oracle, SideRatio) else PAIR_RATIO
    return str(SideRatio(oracle.needs.focus, min(most, halfway))) if halfway > 1 else ""


class _Search:
    def __init__(
        self,
        subject: Subject,
        oracle: Oracle,
        repository: Repository,
        good: str,
        bad: str,
        known: Collection[str],
        progress: Progress,
    ) -> None:
        self.subject, self.oracle, self.repository, self.progress = subject, oracle, repository, progress
        self._known, self._checkout = known, Checkout(repository)
        self.good = repository.commit(ref_of(good))
        self._working_tree = repository.working_tree(self._checkout.new_files)
        self.bad = repository.commit(ref_of(bad)) if bad else self._working_tree
        if self.good.tree == self.bad.tree:
            raise ReduceError(f"{good} and {bad or 'the working tree'} have the same files. Give an earlier --good.")
        self._pins = tree_runs.pins_between(repository, self.good.tree, self.bad.tree, subject)
        self.runs = TreeRuns(subject, repository, self._checkout, self._pins, progress)
        self.runs.names = {commit.tree: commit.name for commit in (self.good, self.bad)}
        self.verdicts = Verdicts(lambda tree, repeat: self._yardstick.verdict(self.runs.run(tree, repeat)))
        self._tried: dict[Commit, None] = {}
        self._stretch = Stretch(self.good, (), self.bad)
        self._subsets: Subsets[Hunk] | None = None
        self._found = Blame(Ending.OUT_OF_TIME)

    def run(self) -> Blame:
        ending = Ending.OUT_OF_TIME
        with contextlib.suppress(deadline.OutOfTime):
            ending = self._search()
        with deadline.lifted():
            return self._result(ending)

    def _search(self) -> Ending:
        self._note_pins_that_stay()
        self._run_the_ends()
        for end in (self.good, self.bad):
            if self._is_slow(end, surely=True) is None:
                raise ReduceError(f"Cannot judge {end.name}. {self.verdicts.problems[end.tree]}")
        if self._is_slow(self.good):
            return Ending.ALREADY_SLOW
        if not self._is_slow(self.bad):
            return Ending.NOT_SLOW
        self.verdicts.keep_clear_of(self.good.tree, self.bad.tree)
        narrowed = functools.partial(setattr, self, "_stretch")
        self._stretch = stretch = commits.first_slow(self.repository, self.good, self.bad, self._is_slow, narrowed)
        if not self._stands_out(stretch.bad.tree):
            return Ending.GRADUAL
        all_hunks = hunks.between(self.repository, stretch.good.tree, stretch.bad.tree)
        self._found = replace(self._found, of_hunks=len(all_hunks))
        guilty = self._fewest(all_hunks)
        if len(lines := [line for hunk in guilty for line in hunk.by_line()]) > len(guilty):
            self._found = replace(self._found, of_hunks=len(all_hunks) + len(lines) - len(guilty))
            guilty = self._fewest(lines)
        return Ending.FOUND if self._stands_out(self._tree_with(guilty)) else Ending.GRADUAL

    def _stands_out(self, tree: str) -> bool:
        """Otherwise the cost crept over the bar, or luck carried it there, and this change is not the reason."""
        whole = self.verdicts.rise(self.good.tree, self.bad.tree)
        return self.verdicts.rise(self._stretch.good.tree, tree) >= min(SAME, math.sqrt(whole))

    def _note_pins_that_stay(self) -> None:
        before, after = self._pins.of(self.good.tree), self._pins.of(self.bad.tree)
        changed = {name for name in before.keys() & after.keys() if before[name] != after[name]}
        for name in sorted(changed and changed & tree_runs.used_packages(self.subject) - self.runs.installable):
            self._note(
                f"The pin of {name} changed, but it is no well-known package, so every commit ran with the one that is "
                f"installed. To try its releases, give --good {name}=={before[name]} --bad {name}=={after[name]}."
            )

    def _note(self, text: str) -> None:
        self._found = replace(self._found, notes=(*self._found.notes, text))

    def _run_the_ends(self) -> None:
        good = [self._run_the_good_end()]
        bad = [self.runs.run(self.bad.tree)]
        if self.oracle.needs.two_sides and Stopped.TIME in (good[0].stopped, bad[0].stopped):
            raise ReduceError(
                f"{self.subject.entry.name} did not end in time, so its two runs did not do the same work. "
                "Give it arguments that make it shorter, after `--`, or give a larger --budget."
            )
        self.runs.expect_runs_like(*good, *bad)
        self._yardstick = yardstick.between(self.oracle, good, bad, self.subject.entry.name, self._is_known)
        # A ratio's metric and limit come from these runs, and the first of a program may find the disk's cache cold.
        if is_side_ratio(self.oracle):
            verdict = self._yardstick.verdict(bad[0])
            if verdict.noisy and verdict.margin < BEYOND_LUCK:
                good, bad = good + [self.runs.run(self.good.tree, 1)], bad + [self.runs.run(self.bad.tree, 1)]
                self._yardstick = yardstick.between(self.oracle, good, bad, self.subject.entry.name, self._is_known)
        oracle = self.runs.oracle = self._yardstick.oracle
        function, lead = self._yardstick.function, lead_of(oracle)
        self._found = replace(
            self._found,
            oracle=str(oracle),
            metric=lead.metric if lead else "",
            unit=self._yardstick.unit,
            function=function.name if function else "",
            is_fault=isinstance(oracle, Wrong),
        )
        if oracle != self.oracle:
            self.progress.note(f"Picked the oracle '{oracle}' from the first runs.")

    def _run_the_good_end(self) -> Trial:
        """A program is often written only to show a slowdown, and its data is often not committed."""
        program, has = tree_runs.program_in(self.repository, self.subject), self.repository.files(self.good.tree)
        at_hand = self.repository.files(self._working_tree.tree) | self.repository.files(self.bad.tree)
        if program not in has and program in at_hand:
            self.runs.lend({program: at_hand[program]})
            self._note(f"{self.good.name} has no {program}, so every commit ran with the newest one.")
        if untracked := {path: at_hand[path] for path in {*self._checkout.new_files} - {*has, program}}:
            with contextlib.suppress(ReduceError):
                trial = self.runs.run(self.good.tree)
                if not (isinstance(self.oracle, Fails) and trial.measurement.fault):
                    return trial
            self.runs.lend(untracked)
            self._note(f"{self.good.name} does not run without your untracked files, so every commit ran with them.")
        return self.runs.run(self.good.tree)

    def _is_known(self, function: Function, metric: str) -> bool:
        return any(each in self._known for cause in SAME_CAUSE.get(metric, (metric,)) for each in ids(cause, function))

    def _is_slow(self, commit: Commit, surely: bool = False) -> bool | None:
        self.runs.names[commit.tree] = commit.name
        slow = self.verdicts.is_slow(commit.tree, surely)
        self._tried[commit] = None
        return slow

    def _fewest(self, suspects: list[Hunk]) -> list[Hunk]:
        def is_slow(kept: frozenset[Hunk], surely: bool = False) -> bool | None:
            assert self._subsets
            self.progress.stage(f"{len(self._subsets.kept)} of {self._found.of_hunks} hunks left")
            if hints.breaks_syntax(self.repository, kept, hunks.applied(self.repository, kept)):
                return None
            return self.verdicts.is_slow(self._tree_with(kept), surely)

        used = self.runs.files_used()
        idle = {hunk for hunk in suspects if hints.is_idle(hunk, used)}
        tied = hints.tied(self.repository, [hunk for hunk in suspects if hunk not in idle])
        self._subsets = Subsets(suspects, is_slow, idle, tied)
        self._subsets.reduce()
        return self._subsets.kept

    def _tree_with(self, kept: Collection[Hunk]) -> str:
        return self.repository.changed(self._stretch.good.tree, hunks.applied(self.repository, kept))

    def _result(self, ending: Ending) -> Blame:
        stretch, verdicts = self._stretch, self.verdicts

        def figure(tree: str) -> float | None:
            return None if verdicts.known(tree) is None else verdicts.typical(tree).figure

        tried = [Tried(commit, figure(commit.tree), verdicts.known(commit.tree)) for commit in self._in_order()]
        found = replace(self._found, ending=ending, tried=tuple(tried), stretch=stretch, trials=self.runs.count)
        found = replace(found, good=figure(self.good.tree), bad=figure(self.bad.tree))
        if ending is Ending.OUT_OF_TIME:
            found = replace(found, go_on=self._how_to_go_on())
        if self._subsets is None or ending is Ending.GRADUAL:
            return found
        kept, tree = self._subsets.kept, self._tree_with(self._subsets.kept)
        commit, last_fast = locating.commit_with(self.repository, kept, stretch), stretch.good.tree
        return replace(
            found,
            commit=commit,
            diff=self.repository.diff(last_fast, tree),
            spots=locating.spots(self.repository, kept, stretch.bad, self.bad),
            spots_as_made=locating.spots(self.repository, kept, stretch.bad, commit),
            forms={"a": self.runs.form(last_fast, last_fast), "b": self.runs.form(tree, last_fast)},
            pair_oracle=_pair_oracle(self._yardstick.oracle, figure(last_fast), figure(tree)),
            without=figure(last_fast),
            with_them=figure(tree),
            is_cut_short=isinstance(self.runs.oracle, Threshold) and self.runs.was_stopped(tree, self.bad.tree),
            pin=self._changed_pin(tree),
        )

    def _in_order(self) -> list[Commit]:
        """Of the history, oldest first."""
        tips = [commit.id for commit in self._tried if commit.id]
        order = self.repository.text("rev-list", "--topo-order", "--reverse", *tips, f"^{self.good.id}", "--").split()
        places = {id: place for place, id in enumerate([self.good.id, *order, ""])}
        return sorted(self._tried, key=lambda commit: places.get(commit.id, -1))

    def _changed_pin(self, tree: str) -> Pin | None:
        """jaxlib only follows jax."""
        before, after = self.runs.releases_in(self._stretch.good.tree), self.runs.releases_in(tree)
        installed = environment.inspect(self.subject.sides["b"].python).versions
        names = sorted(before.keys() | after.keys(), key=lambda name: (name == "jaxlib", name))
        pins = (Pin(name, before.get(name, installed[name]), after.get(name, installed[name])) for name in names)
        return next((pin for pin in pins if pin.old != pin.new), None)

    def _how_to_go_on(self) -> str:
        stretch, words = self._stretch, list[str]()
        if stretch.good != self.good or stretch.bad != self.bad:
            words += [
                "--good",
                f"git:{stretch.good.name}",
                *(["--bad", f"git:{stretch.bad.name}"] if stretch.bad.id else []),
            ]
        return shlex.join(words)
