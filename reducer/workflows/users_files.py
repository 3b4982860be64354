"""The files that `fix` may patch: the patches that fit them, and the diff against what is on disk."""

import contextlib
import difflib
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from oracles import Measurement
from reducer import remedies
from reducer.findings.finding import Finding
from reducer.probe.costs.messages import Line
from reducer.program import notebook_edits
from reducer.program.entry import read_source
from reducer.program.place import PROGRAM_FILE
from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File
from reducer.report import diffs
from reducer.trials import environment
from reducer.workflows.baseline import Baseline
from reducer.workflows.subject import Subject

Texts = Mapping[str, str]
"""The user's files, by their paths. A notebook is there as the script that its cells make."""

IN_A_MAGIC = "that line of the notebook is not plain Python, so it cannot be written there"


class UsersFiles:
    def __init__(self, subject: Subject, baseline: Baseline) -> None:
        self.subject, self._entry, self._main = subject, subject.entry, str(subject.entry.path)
        self._notebook = self._entry.written_in if self._entry.cell_starts else None
        paths = baseline.trials[0].details.get("modules", {}).values()
        self.written = {path: read_source(Path(path)) for path in paths}
        # A test's driver, or a script with magics in it, is not the text of any file.
        if self._notebook or not self._entry.written_in and self._entry.source == read_source(self._entry.path):
            self.written[self._main] = self._entry.source

    def patches(
        self, findings: Sequence[Finding], texts: Texts, measurement: Measurement
    ) -> Iterator[tuple[Finding, Patch]]:
        """The findings are of the files as they were written. `texts` may have patches, and is what was measured."""
        files, versions = {}, environment.inspect(self.subject.sides["b"].python).versions
        for path, text in texts.items():
            with contextlib.suppress(SyntaxError):  # newer than this Python
                place = self._cell_and_line if self._is_the_notebook(path) else None
                files[PROGRAM_FILE if path == self._main else path] = File(path, text, place)
        for finding in findings:
            now = remedies.with_lines(finding, functools.partial(self._moved, texts))
            for patch in remedies.patches(
                Case(files, now, measurement, remedies.culprit_of(now, measurement), versions)
            ):
                is_lost = self._is_the_notebook(patch.file.path) and self._as_a_notebook(patch.text) is None
                yield finding, replace(patch, objection=IN_A_MAGIC) if is_lost else patch

    def place(self, line: Line) -> str:
        return "{}:{}".format(*self._entry.place(line.file, line.number))

    def root(self, texts: Texts) -> Path:
        """`patch` takes no path that leads out of its folder."""
        folders = (Path(path).resolve().parent for path in self._changed(texts))
        return Path(os.path.commonpath([self.subject.cwd, *folders]))

    def diff(self, texts: Texts) -> bytes:
        return b"".join(self._diff(path, texts[path], self.root(texts)) for path in self._changed(texts))

    def _diff(self, path: str, text: str, root: Path) -> bytes:
        if self._notebook and path == self._main and (saved := self._as_a_notebook(text)):
            return diffs.unified(self._notebook, notebook_edits.read(self._notebook), saved, root)
        return diffs.unified(Path(path), self.written[path], text, root)

    def _changed(self, texts: Texts) -> list[str]:
        return [path for path, text in texts.items() if text != self.written[path]]

    def _is_the_notebook(self, path: str) -> bool:
        return self._notebook is not None and path == self._main

    def _as_a_notebook(self, script: str) -> str | None:
        return notebook_edits.with_script(self._notebook, script) if self._notebook else None

    def _cell_and_line(self, number: int) -> str:
        return self.place(Line(self._main, number))

    def _moved(self, texts: Texts, line: Line) -> Line:
        """To where the patches so far have put it."""
        if texts.get(line.file) == self.written.get(line.file):
            return line
        matcher = difflib.SequenceMatcher(
            None, self.written[line.file].split("\n"), texts[line.file].split("\n"), False
        )
        _, start, _, first, last = next(block for block in matcher.get_opcodes() if block[1] < line.number <= block[2])
        return replace(line, number=min(first + line.number - start, last))
