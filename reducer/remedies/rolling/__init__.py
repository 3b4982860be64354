"""A Python loop under `jit` is compiled once for each round. This writes it as `scan`, `fori_loop` or `vmap`.

| module           | job                                                                 |
| ---------------- | ------------------------------------------------------------------- |
| `loop`           | Which variables a `for` loop carries, and which results it collects |
| `kinds`          | Whether a value is an array or a list, as far as the source tells   |
| `rounds`         | What each round is given, as arrays with a row for each round       |
| `statements`     | Writes a `for` loop anew                                            |
| `comprehensions` | Writes a comprehension anew                                         |
| `results`        | The code that reads a list of results, which is now an array        |
| `draft`          | One variant while it is written: its names, imports and changes     |
| `hazards`        | Why a variant may behave differently in another run                 |
"""

import ast
from collections.abc import Iterator, Mapping

from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File
from reducer.remedies.rolling import comprehensions, statements
from reducer.remedies.rolling.draft import Draft
from reducer.remedies.rolling.hazards import objection_to
from reducer.remedies.soundness.code import Code


def scan_for_the_loop(case: Case) -> Iterator[Patch]:
    if file := case.file_of(case.finding.place):
        yield from scan_for_a_loop(file, case.finding.place.number, case.files)


def scan_for_a_loop(file: File, line: int, files: Mapping[str, File] | None = None) -> Iterator[Patch]:
    """Variants of the loop at that line, the likeliest first. Types are guessed, so each must be run and compared.

    `files` are all of the program's. Without them, a call into another of its modules is taken to have effects.
    """
    files = {name: each for name, each in (files or {}).items() if each.path != file.path} | {file.path: file}
    seen = set()
    for draft in _drafts(file, Code(files), line):
        if (text := draft.text) not in seen:
            seen.add(text)
            yield Patch(draft.advice, file, draft.all_changes, objection_to(draft, files))


def _drafts(file: File, code: Code, line: int) -> Iterator[Draft]:
    for node in file.nodes:
        if isinstance(node, ast.For) and node.lineno == line:
            yield from statements.variants(file, code, node)
        elif isinstance(node, ast.ListComp | ast.GeneratorExp) and node.lineno <= line <= (node.end_lineno or 0):
            yield from comprehensions.variants(file, code, node)
