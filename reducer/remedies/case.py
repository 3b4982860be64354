"""What a remedy is given and what it gives: the measured cause, and a patch."""

import ast
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from oracles import Computation, Measurement
from oracles.gauges.compiling import REPEATED
from reducer.program.edit import Change, splice
from reducer.program.skim import first_line
from reducer.remedies.file import File, Function
from reducer.remedies.soundness.code import Code
from reducer.remedies.soundness.reach import reached, shared_with_other_code


@dataclass(frozen=True)
class Patch:
    advice: str
    file: File
    changes: list[Change]
    objection: str = ""
    """Why it may change the program's behaviour, if only on a path that did not run. `fix` then does not try it."""
    keeps_shapes: bool = True
    xla_flag: str = ""

    @property
    def text(self) -> str:
        return splice(self.file.text, dict.fromkeys(self.changes))


@dataclass(frozen=True)
class Case:
    files: Mapping[str, File]
    """By the names that stacks and definitions give them."""
    measurement: Measurement
    culprit: Computation
    focus: str
    jaxlib: str = ""
    """The release that was measured."""

    @functools.cached_property
    def code(self) -> Code:
        return Code(self.files)

    @property
    def recompiled_for(self) -> str:
        return self.culprit.recompiled_for if self.culprit.compiles >= REPEATED else ""

    def call(self, depth: int = -1) -> tuple[File, ast.Call] | None:
        """The program's call that led to the culprit; -1 is the innermost."""
        computation = self.culprit
        if len(computation.stack) < -depth or (file := self.files.get(computation.stack[depth][0])) is None:
            return None
        line, (start, end) = computation.stack[depth][1], computation.columns[depth]
        calls = [
            node for node in file.nodes if isinstance(node, ast.Call) and line in (node.lineno, node.func.end_lineno)
        ]
        exact = [
            call for call in calls if call.end_col_offset == end and start >= call.col_offset * (call.lineno == line)
        ]
        return (file, (exact or calls)[0]) if calls else None

    def function(self) -> tuple[File, Function] | None:
        """The culprit's own. A library's wrapper hides it, and then it is known by its name."""
        (path, line), name = self.culprit.definition or ("", 0), self.culprit.name
        for file in self.files.values():
            for node in file.nodes:
                if not isinstance(node, Function):
                    continue
                if (file.path, first_line(node)) == (path, line) or not path and getattr(node, "name", "") == name:
                    return file, node
        return None

    def calls_inside(self, *qualified: str) -> Iterator[tuple[File, ast.Call, str]]:
        """The culprit's calls of these library functions, each with the objection if other code runs it too."""
        defined, site = self.function(), self.call()
        root = defined[1] if defined else site[1] if site else None
        inside = reached(self.code, root) if root else []
        nodes = {node for part in inside for node in ast.walk(part)}
        for file in self.files.values():
            for call in file.calls(*qualified):
                if call in nodes:
                    yield file, call, shared_with_other_code(self.code, call, inside)
