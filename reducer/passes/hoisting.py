"""A frame of the culprit's stack as the whole program, so that launchers, trainers and loaders all go alike."""

import itertools
from collections.abc import Iterator

from reducer.program.edit import Edit, delete, rewrite
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.program.slices import Slice
from reducer.program.syntax import Node


def hoist_frames(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Innermost first: the frame's call alone, with what it needs, as often as it was made."""
    calls = _calls(program, evidence)
    outermost = _at_top_level(calls[0], program) if calls else None
    # What a library calls back with arrays, it has set the stage for.
    applied = (n for n, (call, inner) in enumerate(itertools.pairwise(calls), 1) if _is_applied(call, inner, evidence))
    for depth in reversed(range(next(applied, len(calls)))):
        if outermost and calls[depth].statement is not outermost and calls[depth].statement.kind != "FunctionDef":
            code = Slice(program, evidence, outermost, calls[:depth]).around(calls[depth])
            yield Edit.of("hoist", 0.5, rewrite(outermost, code))


def call_directly(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """A function that a library called, as it does a `main` or a test, is called with the arguments that it got."""
    tree, calls = program.tree, _calls(program, evidence)
    inner = next((call for call in calls if call.enclosing("FunctionDef")), None)
    function = inner and [node for node in inner.ancestors() if node.kind == "FunctionDef"][-1]
    main = next(reversed(tree.top_levels))
    outermost = _at_top_level(calls[0], program) if calls and not evidence.timed else main.all("body")[-1]
    if function is None or outermost is None or outermost.contains(function):
        return
    by_name = [call for call in tree.find("Call") if call["func"].text.rpartition(".")[2] == function.name]
    if not by_name or function.all("decorators") and not any(call.all("args") for call in by_name):
        code = Slice(program, evidence, outermost, []).calling(function)
        yield Edit.of("launcher", 0.7, rewrite(outermost, code), *map(delete, function.all("decorators")), opens=True)


def _is_applied(call: Node, inner: Node, evidence: Evidence) -> bool:
    function, called = inner.scope.frame.node, (call.get("func") or call).text.rpartition(".")[2]
    is_plain = function.kind == "FunctionDef" and function.name in (called, "__call__", "__init__")
    return not is_plain and any(value.homes for given in call.positional for value in evidence.values(given))


def _calls(program: Program, evidence: Evidence) -> list[Node]:
    """The expression that was being evaluated in each frame, outermost first."""
    by_span = {(node.start, node.end): node for node in program.tree.expressions}
    found = [by_span.get(span) for span in evidence.anchors]
    lines = {evidence.line(statement): statement for statement in program.tree.statements}
    # Where Python tells only the line, it is the value of the statement there.
    values = [lines[line].get("value") if line in lines else None for line in evidence.anchor_lines]
    return [node for exact, value in zip(found, values, strict=True) if (node := exact or value)]


def _at_top_level(node: Node, program: Program) -> Node | None:
    top = next(outer for outer in (node, *node.ancestors()) if outer.parent in program.tree.top_levels)
    return None if top.kind in ("FunctionDef", "ClassDef") else top
