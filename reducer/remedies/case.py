"""What a remedy is given and what it gives: a finding with the source that it is about, and a patch."""

import ast
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from oracles import Computation, Measurement
from reducer.findings.finding import Finding
from reducer.probe.costs.messages import Line
from reducer.program.edit import Change, splice
from reducer.program.skim import first_line
from reducer.remedies.file import File, Function
from reducer.remedies.soundness.code import Code
from reducer.remedies.soundness.reach import is_jitted, reached, shared_with_other_code


@dataclass(frozen=True)
class Patch:
    advice: str
    """The edit in a few words, as an order."""
    file: File
    changes: list[Change]
    objection: str = ""
    """Why it may change the program's behaviour, if only on a path that did not run. It is then only advice."""
    changes_results: bool = False
    """It is known to, and is only advice too."""
    xla_flag: str = ""

    @property
    def is_only_advice(self) -> bool:
        return bool(self.objection) or self.changes_results

    @property
    def text(self) -> str:
        return splice(self.file.text, dict.fromkeys(self.changes))


@dataclass(frozen=True)
class Case:
    files: Mapping[str, File]
    """By the names that stacks and definitions give them."""
    finding: Finding
    measurement: Measurement
    culprit: Computation
    """The computation that the finding is about. One with no name, if it is about Python's time."""
    versions: Mapping[str, str] = field(default_factory=dict)
    """Of the packages that were measured."""
    is_a_repro: bool = False
    """A repro runs at one size and on one release, so its patch need not hold for others, and should be short."""

    @functools.cached_property
    def code(self) -> Code:
        return Code(self.files)

    @property
    def edit(self) -> str:
        """The twin's, or the compiler's setting."""
        return self.finding.contrast.edit if self.finding.contrast else ""

    @property
    def caveat(self) -> str:
        """Why the twin may give other results for other data, as far as the types in its trace tell."""
        return self.finding.contrast.caveat if self.finding.contrast else ""

    @property
    def edited_line(self) -> Line:
        return self.finding.contrast and self.finding.contrast.at or self.finding.place

    def file_of(self, line: Line) -> File | None:
        return next((file for file in self.files.values() if file.path == line.file), None)

    def calls_at(self, line: Line, *names: str) -> Iterator[tuple[File, ast.Call]]:
        """Those that a traceback would put on this line, outermost first. With names, only those of such functions."""
        if file := self.file_of(line):
            for node in file.nodes:
                is_there = isinstance(node, ast.Call) and line.number in (node.lineno, node.func.end_lineno)
                if isinstance(node, ast.Call) and is_there and (not names or file.name_of(node.func) in names):
                    yield file, node

    def transformations_at(self, line: Line, *names: str) -> Iterator[tuple[File, ast.expr]]:
        """Each `vmap(f)`, `@vmap` or the like that made a function which this line calls, wherever it stands."""
        pending: list[ast.AST] = [call.func for _, call in self.calls_at(line)]
        pending += [each for _, call in self.calls_at(line) for each in call.args if isinstance(each, ast.Name)]
        for node in pending:
            onward: list[ast.AST] = []
            if isinstance(node, ast.expr) and self._applied(node).rpartition(".")[2] in names:
                yield self.code.file_of(node), node
            if isinstance(node, ast.Call):
                onward += node.args[:1] if self.code.library(node.func) not in ("", "functools.partial") else []
            elif isinstance(node, ast.Name | ast.Attribute) and not self.code.library(node):
                variable = self.code.variable(node)
                onward += self.code.sources(variable)
                onward += [d for each in self.code.bindings[variable] for d in getattr(each, "decorator_list", ())]
            pending += [each for each in dict.fromkeys(onward) if each not in pending]

    def _applied(self, node: ast.expr) -> str:
        """The library's function that this call or decorator applies."""
        is_decorator = node in getattr(self.code.parent(node), "decorator_list", ())
        if not isinstance(node, ast.Call):
            return self.code.library(node) if is_decorator else ""
        is_partial = self.code.library(node.func) == "functools.partial"
        return self.code.library(node.args[0] if is_decorator and is_partial and node.args else node.func)

    def call(self) -> tuple[File, ast.Call] | None:
        """The program's call of the culprit."""
        computation = self.culprit
        if not computation.stack or (file := self.files.get(computation.stack[-1][0])) is None:
            return None
        line, (start, end) = computation.stack[-1][1], computation.columns[-1]
        calls = [
            node for node in file.nodes if isinstance(node, ast.Call) and line in (node.lineno, node.func.end_lineno)
        ]
        exact = [
            call for call in calls if call.end_col_offset == end and start >= call.col_offset * (call.lineno == line)
        ]
        jitted = [call for call in calls if is_jitted(self.code, call.func)]
        return (file, (exact or jitted or calls)[0]) if calls else None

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
        nodes = {node for part in self._measured_code for node in ast.walk(part)}
        for file in self.files.values():
            for call in file.calls(*qualified):
                if call in nodes:
                    yield file, call, self.run_elsewhere(call)

    def run_elsewhere(self, node: ast.AST) -> str:
        """Objects if code that was not measured may run it too."""
        return shared_with_other_code(self.code, node, self._measured_code)

    @functools.cached_property
    def _measured_code(self) -> Sequence[ast.AST]:
        found = self.function() or self.call()
        return reached(self.code, found[1]) if found else []
