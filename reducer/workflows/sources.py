"""The user's code as the source route begins with it. A large project is skimmed first, and only if that route runs."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from reducer.program import skim
from reducer.program.bundle import Bundle, Project, bundle
from reducer.program.canonical import MARK
from reducer.program.program import Program
from reducer.stages.reduction import Given
from reducer.trials.runner import Runner
from reducer.workflows.baseline import Baseline
from reducer.workflows.subject import Subject


class Sources:
    def __init__(self, subject: Subject, baseline: Baseline, runner: Runner) -> None:
        self._subject, self._baseline, self._runner = subject, baseline, runner
        modules = {name: Path(path) for name, path in baseline.trials[0].details.get("modules", {}).items()}
        self.project = Project.read(replace(subject.entry, args=subject.args), modules)
        self._latest: Bundle | None = None

    @property
    def given(self) -> Given:
        keeps_code = self._subject.options.keep_imports or any(map(MARK.search, self.project.texts.values()))
        return Given(self.programs, self.project.entry.source, None if keeps_code else self._baseline.job)

    def programs(self) -> Iterator[Program]:
        """The smallest first. The last is the whole project."""
        for project in self._projects():
            self._latest = bundle(project, self._subject.settings)
            kept = frozenset(self._subject.options.keep_imports)
            yield Program(self._latest.source, kept, self._baseline.oracle.needs.calls)

    @property
    def bundle(self) -> Bundle:
        """The one that the search began with."""
        return self._latest or bundle(next(self._projects()), self._subject.settings)

    @functools.cached_property
    def whole(self) -> str:
        """To say how large the program was. Its own layout would distort that, but a large one must do without."""
        texts = self.project.texts.values()
        return "".join(texts) if skim.is_large(self.project) else self.bundle.source

    def _projects(self) -> Iterator[Project]:
        if skim.is_large(self.project):
            called = self._runner.run(replace(self._baseline.job, calls_seen=True)).details.get("called", {})
            yield from (skim.skimmed(self.project, called, boldly) for boldly in (True, False))
        yield self.project
