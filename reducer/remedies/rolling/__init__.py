"""A Python loop under `jit` is compiled once for each round. This writes it as `scan`, `fori_loop` or `vmap`.

| module           | job                                                                 |
| ---------------- | ------------------------------------------------------------------- |
| `plain`          | Brings a loop into the one form that the others know                |
| `loop`           | Which variables a `for` loop carries, and which results it collects |
| `kinds`          | Whether a value is an array or a list, as far as the source tells   |
| `items`          | Whether a list's items can be stacked, in every run                 |
| `rounds`         | What each round is given, as arrays with a row for each round       |
| `statements`     | Writes a `for` loop anew                                            |
| `comprehensions` | Writes a comprehension anew                                         |
| `results`        | The code that reads a list of results, which is now an array        |
| `draft`          | One variant while it is written: its names, imports and changes     |
| `hazards`        | Why a variant may behave differently in another run                 |
| `modules`        | The same, for the state that flax's and haiku's modules hide        |
"""

import ast
from collections.abc import Iterator, Mapping

from reducer.program.edit import Change, splice
from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File
from reducer.remedies.rolling import comprehensions, plain, statements
from reducer.remedies.rolling.draft import Draft
from reducer.remedies.rolling.hazards import Patched, objection_to
from reducer.remedies.rolling.loop import Loop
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
    for draft in _drafts(file, files, line):
        if (text := draft.text) not in seen:
            seen.add(text)
            yield Patch(draft.advice, file, [Change(0, len(file.text), text)], objection_to(draft, file, files))


def _drafts(file: File, files: Mapping[str, File], line: int) -> Iterator[Draft]:
    code = Code(files)
    for node in file.nodes:
        if isinstance(node, ast.For | ast.While) and node.lineno == line:
            if loop := _in_plain_form(code, node, files):
                yield from statements.variants(loop)
        elif isinstance(node, ast.ListComp | ast.GeneratorExp) and node.lineno <= line <= (node.end_lineno or 0):
            yield from comprehensions.variants(file, code, node)


def _in_plain_form(code: Code, node: ast.For | ast.While, files: Mapping[str, File]) -> Loop | None:
    """The loop, in a copy of the program in which each of the steps has been taken."""
    original = code.file_of(node)
    for step in plain.STEPS:
        step(draft := Draft(file := code.file_of(node), code), node)
        if draft.changes:
            line = splice(file.text, draft.all_changes, 0, file.start(node)).count("\n") + 1
            code = Patched(files, original, file := File(file.path, draft.text))
            node = next(each for each in file.nodes if isinstance(each, ast.For | ast.While) and each.lineno == line)
    return Loop(code, node) if isinstance(node, ast.For) else None
