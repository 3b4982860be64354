"""Runs the user's program as it is in any tree of their repository, with the releases that the tree pins."""

import contextlib
import functools
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from oracles import Oracle
from oracles.builtin import SideRatio
from oracles.gauges.base import first_stop
from oracles.reading import Stop
from reducer.errors import ReduceError
from reducer.history.checkout import Checkout
from reducer.history.pins import Pins
from reducer.history.repository import File, Repository
from reducer.progress import Progress
from reducer.report.blame import Form
from reducer.targets import limits
from reducer.trials import environment, releases, requirements
from reducer.trials.local import LocalExecutor
from reducer.trials.runner import Runner
from reducer.trials.trial import Job, Stopped, Trial
from reducer.workflows import baseline
from reducer.workflows.subject import Subject, prepare

# Half of a change may never end. A run may take so many times as long as the slower end did, and so many seconds more.
SLOWER_RUN, EXTRA_SECONDS = 4.0, 30.0


class TreeRuns:
    def __init__(
        self, subject: Subject, repository: Repository, checkout: Checkout, pins: Pins, progress: Progress
    ) -> None:
        """Every run collects what the subject's oracle needs, so that all figures compare."""
        self._subject, self._repository, self._checkout, self._progress = subject, repository, checkout, progress
        self._pins, self._with_pins = pins, functools.cache(self._prepared)
        self._trials: dict[tuple[str, int], Trial] = {}
        self._lent: dict[str, File] = {}
        self._time_limit = math.inf
        self.oracle: Oracle = subject.oracle
        """What they are judged by. Once that is decided, it may spare the runs that only give the wall time."""
        self.names: dict[str, str] = {}
        """What messages call a tree."""
        self.count = 0

    def run(self, tree: str, repeat: int = 0) -> Trial:
        """Raises `ReduceError` if the program does not run there."""
        if (tree, repeat) not in self._trials:
            self._trials[tree, repeat] = self._run(tree, repeat)
        return self._trials[tree, repeat]

    def lend(self, files: Mapping[str, File]) -> None:
        """From now on every tree runs with these, in place of any of its own."""
        self._lent |= files
        self._trials.clear()

    def expect_runs_like(self, *ends: Trial) -> None:
        if not any(trial.stopped is Stopped.TIME for trial in ends):
            self._time_limit = SLOWER_RUN * max(trial.seconds for trial in ends) + EXTRA_SECONDS

    def was_stopped(self, *trees: str) -> bool:
        return any(trial.stopped for (tree, _), trial in self._trials.items() if tree in trees)

    def files_used(self) -> set[str]:
        """In any run so far, by their paths in the repository."""
        found = (
            path
            for trial in self._trials.values()
            for path in (*trial.details.get("modules", {}).values(), *trial.details.get("reads", ()))
        )
        folder = self._checkout.folder
        used = {Path(path).relative_to(folder).as_posix() for path in found if Path(path).is_relative_to(folder)}
        return {*used, *self._pins.files, program_in(self._repository, self._subject)}

    def releases_in(self, tree: str) -> dict[str, str]:
        """Of the packages whose pins change, and that may be installed for it."""
        return {name: release for name, release in self._pins.of(tree).items() if name in self.installable}

    def form(self, tree: str, of_commit: str) -> Form:
        """What it takes to run a tree again as it ran here, given the tree of a commit."""
        return Form(self._repository.patch(of_commit, self._with_lent_files(tree)), self._pins_for(tree))

    def _pins_for(self, tree: str) -> tuple[str, ...]:
        return pins_to_install(self._subject, self.releases_in(tree))

    def _with_lent_files(self, tree: str) -> str:
        return self._repository.changed(tree, self._lent) if self._lent else tree

    @functools.cached_property
    def installable(self) -> set[str]:
        return installable(self._subject)

    def _run(self, tree: str, repeat: int) -> Trial:
        name, needs = self.names.get(tree, "a part of a commit"), self._subject.oracle.needs
        subject = self._with_pins(self._pins_for(tree))
        if tree in self.names:
            self._progress.stage(f"measuring {name}")
        self._checkout.switch_to(self._with_lent_files(tree))
        subject = replace(subject, sides={"b": replace(subject.sides["b"], git_ref=name)})
        subject = subject.moved_to(self._checkout.folder, self._repository.root, name)
        subject = replace(subject, entry=replace(subject.entry, name=f"{subject.entry.name} in {name}"))
        # A ratio compares whole runs.
        stop = Stop() if isinstance(subject.oracle, SideRatio) else first_stop(subject.oracle)
        job = Job(subject.entry.source, original=True, fresh=True, calls=needs.calls, hlo=needs.hlo, stop=stop)
        limit = min(self._time_limit, subject.options.budget_seconds or baseline.FIRST_RUN_LIMIT)
        with contextlib.closing(Runner(LocalExecutor(subject.setup(subject.oracle)), None, self._progress)) as runner:
            try:
                job = replace(job, repeat=repeat, time_limit=limit)
                trial = baseline.run_alone(replace(subject, oracle=self.oracle), runner, job)
            finally:
                self.count += runner.trials
        if trial.stopped is Stopped.TIME and self._time_limit < math.inf:
            raise ReduceError(f"{subject.entry.name} did not end in {limit:.0f} s.")
        if not self._trials:
            for sentence in limits.left_out(trial, subject.entry.place):
                self._progress.note(sentence)
        return trial

    def _prepared(self, pins: tuple[str, ...]) -> Subject:
        options = self._subject.options
        if not pins:
            return self._subject
        return replace(prepare(replace(options, b=(*options.b, *pins)), self._progress), oracle=self._subject.oracle)


def program_in(repository: Repository, subject: Subject) -> str:
    """The path in the repository of the file that the user named."""
    return (subject.entry.written_in or subject.entry.path).relative_to(repository.root).as_posix()


def pins_between(repository: Repository, good: str, bad: str, subject: Subject) -> Pins:
    return Pins(repository, good, bad, [subject.entry.path.parent, subject.cwd])


def used_packages(subject: Subject) -> set[str]:
    entry = subject.entry
    imported = releases.imported_packages(entry.all_source, (*entry.search_path, *entry.test_folders))
    return requirements.used_by(environment.inspect(subject.sides["b"].python), {"jax", *imported})


def installable(subject: Subject) -> set[str]:
    """The name of a package that is not known to be public is never sent to an index unasked."""
    return used_packages(subject) & requirements.public_packages(environment.inspect(subject.sides["b"].python))


def pins_to_install(subject: Subject, wanted: Mapping[str, str]) -> tuple[str, ...]:
    """None where the user's own environment has them all."""
    installed = environment.inspect(subject.sides["b"].python).versions
    if all(installed.get(name) == release for name, release in wanted.items()):
        return ()
    return tuple(f"{name}=={release}" for name, release in sorted(wanted.items()))
