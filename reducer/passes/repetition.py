"""Writing what repeats as a loop, whose count the search can then turn up and down."""

from collections.abc import Iterator

from oracles.measurement import COMPILE_METRICS
from reducer import deadline
from reducer.program.edit import Change, Claims, Edit, block_with, insert_before, replace, text_with
from reducer.program.evidence import Evidence
from reducer.program.flow import is_transformation
from reducer.program.program import Program
from reducer.program.scopes import Variable, fresh_name
from reducer.program.syntax import Node, starting_in

NESTING_DEPTHS = (7, 10)
MIN_REPEATS = 3
MAX_PERIOD = 120


def nest_transformations(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Replace helpers that pile transformations onto a function by a loop that applies one of them many times."""
    if evidence.focus not in COMPILE_METRICS:
        return
    tree = program.tree

    def is_function(node: Node) -> bool:
        return node.kind == "Lambda" or any(value.kind == "function" for value in evidence.values(node))

    def wraps(node: Node) -> bool:
        return (
            node.kind == "Call"
            and node.callee != "functools.partial"
            and is_function(node)
            and any(map(is_function, node.positional[:1]))
        )

    templates = {}
    for call in filter(wraps, tree.find("Call")):
        repeated = evidence.times_evaluated(call) > 1 or call.positional[0].callee == call.callee
        options_are_literal = not any(arg.find("Name") for arg in call.all("args")[1:])
        if is_transformation(call["func"]) and repeated and options_are_literal:
            templates[call.callee] = call
    name = fresh_name("nested", tree.names)
    for pile in filter(wraps, tree.find("Call")):
        base = pile
        while wraps(base):
            base = base.positional[0]
        if (
            base.parent.parent is pile
            or pile.callee
            and pile.callee not in templates
            or pile.scope is not pile.statement.scope
        ):
            continue
        for template in templates.values():
            step = text_with(template, [replace(template.positional[0], name)])
            for depth in NESTING_DEPTHS:
                loop = f"{name} = {base.text}\nfor _ in range({depth}):\n    {name} = {step}"
                yield Edit.of("nest", 3 / depth, insert_before(pile.statement, loop), replace(pile, name))


def roll_repeats(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Roll runs of statements that differ only in their variables. The first stays, to start the loop off."""
    for owner in (program.tree.module, *program.tree.find("FunctionDef")):
        block = owner.all("body")
        for start, period, repeats in _runs([_shape(statement, evidence) for statement in block]):
            rounds = [block[start + n * period : start + (n + 1) * period] for n in range(repeats)]
            first = _assigned(rounds[0])
            carried = {v: old.name for later in rounds[1:] for v, old in zip(_assigned(later), first, strict=True)}
            if not any(starting_in(variable.uses, rounds[1][0].start, rounds[1][-1].end) for variable in first):
                continue  # rounds that do not feed each other would all compute the same
            renamed = {variable: name for variable, name in carried.items() if variable.name != name}
            renames = [replace(node, name) for v, name in renamed.items() for node in (*v.bindings, *v.uses)]
            body = "".join(f"{block[0].indent}    {line}\n" for line in block_with(rounds[1], renames).splitlines())
            loop = Change(
                rounds[1][0].lines[0],
                rounds[-1][-1].lines[1],
                f"{block[0].indent}for _ in range({repeats - 1}):\n{body}",
            )
            yield Edit.of("roll", 0.7, loop, *(change for change in renames if change.start >= loop.end))


def _shape(statement: Node, evidence: Evidence) -> str:
    if statement.kind not in ("Assign", "FunctionDef"):
        return str(statement.start)
    names = [name for name in statement.find("Name") if not name.qualified]
    return text_with(statement, [Change(name.start, name.end, str(sorted(evidence.signature(name)))) for name in names])


def _assigned(statements: list[Node]) -> list[Variable]:
    return [n.variable for s in statements for n in s.find("Name") if n.binds and n.variable and n.scope is s.scope]


def _runs(shapes: list[str]) -> list[tuple[int, int, int]]:
    """Start, period and repeats of the longest runs that do not overlap."""
    found = []
    for period in range(1, min(MAX_PERIOD, len(shapes) // MIN_REPEATS) + 1):
        deadline.check()
        streak = 0
        for i in range(period, len(shapes) + 1):
            if i < len(shapes) and shapes[i] == shapes[i - period]:
                streak += 1
                continue
            if (repeats := streak // period + 1) >= MIN_REPEATS:
                found.append((i - streak - period, period, repeats))
            streak = 0
    runs, claims = [], Claims()
    for start, period, repeats in sorted(found, key=lambda run: -run[1] * (run[2] - 2)):
        if not claims.overlaps(start, start + period * repeats):
            claims.add([(start, start + period * repeats)])
            runs.append((start, period, repeats))
    return runs
