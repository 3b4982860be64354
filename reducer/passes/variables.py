"""Inlining variables."""

from collections.abc import Iterator

from reducer.program.edit import Edit, delete, replace, rewrite
from reducer.program.evidence import Evidence
from reducer.program.liveness import mutated_by
from reducer.program.program import Program
from reducer.program.scopes import reached, reaching
from reducer.program.syntax import COMPREHENSIONS, FUNCTIONS, LITERALS, LOOPS, Node

# Longer lines read worse than the variable did.
LINE_LENGTH = 100


def inline_variables(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Inline a literal or an alias everywhere, and another value at its one use if it runs as often there."""
    for statement, uses in _inlinable(program, evidence):
        value = statement["value"]
        if _is_trivial(value) or not _crosses_boundary(statement, uses[0]) and fits_on_line(uses[0], value.text):
            yield Edit.of("inline", 0.95, delete(statement), *(replace(use, value.text) for use in uses))


def merge_aliases(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """After `b = a`, where nothing needs `a` any more, `a` can go on in place of `b`, even if `b` is set again."""
    for statement in program.tree.find("Assign"):
        alias, original = statement["targets"].variable, statement["value"].variable
        if not alias or not original or len(statement.all("targets")) > 1 or statement.parent is not alias.scope.node:
            continue
        if alias.scope is not original.scope or alias.scope.node.kind == "ClassDef":
            continue
        if alias is original:
            yield Edit.of("alias", 0.97, delete(statement))
        elif {alias.name, original.name}.isdisjoint((*evidence.timed, program.knob)):
            later = [node for node in (*alias.bindings, *alias.uses) if node.statement is not statement]
            earlier = [node for node in (*original.bindings, *original.uses) if node.statement is not statement]
            # A function may run at any time, so what it reads is never over.
            is_over = all(node.end <= statement.start and node.scope.frame is alias.scope for node in earlier)
            takes_over = all(
                node.kind == "Name" and node.start > statement.start and node.scope.lookup(original.name) is original
                for node in later
            )
            if is_over and takes_over and len(alias.bindings) > 1 and not original.imported:
                renames = (replace(node, original.name) for node in later)
                yield Edit.of("alias", 0.95, delete(statement), *renames)


def move_into_use(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Move a value into the function or loop that uses it, which changes when it is computed."""
    for statement, uses in _inlinable(program, evidence):
        value = statement["value"]
        if any(seen.is_large for seen in evidence.values(value)):
            continue
        if len(uses) == 1 and _crosses_boundary(statement, uses[0]) and fits_on_line(uses[0], value.text):
            yield Edit.of("move", 0.5, delete(statement), replace(uses[0], value.text))


def split_unpacking(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """`a, b = x, y` becomes two assignments, and `a, _ = f()` becomes `a = f()[0]`."""
    for statement in program.tree.find("Assign"):
        target, value = statement["targets"], statement["value"]
        names = target.all("elements")
        if len(statement.all("targets")) > 1 or not names or statement.find("StarredElement"):
            continue
        assigned = {name.variable for name in target.find("Name")}
        used = [i for i, name in enumerate(names) if name.kind != "Name" or reached(name)]
        if len(value.all("elements")) == len(names) and value.kind in ("Tuple", "List"):
            if not any(name.variable in assigned for part in value.all("elements")[1:] for name in part.find("Name")):
                pairs = zip(names, value.all("elements"), strict=True)
                code = "\n".join(f"{_enclosed(name)} = {_enclosed(part)}" for name, part in pairs)
                yield Edit.of("unpack", 0.95, rewrite(statement, code))
        elif len(used) == 1 and value.kind in ("Call", "Name", "Attribute", "Subscript"):
            yield Edit.of("unpack", 0.9, rewrite(statement, f"{_enclosed(names[used[0]])} = {value.text}[{used[0]}]"))


def _enclosed(node: Node) -> str:
    return node.source[slice(*node.outer)]


def _inlinable(program: Program, evidence: Evidence) -> Iterator[tuple[Node, list[Node]]]:
    mutated = {variable for statement in program.tree.statements for variable in mutated_by(statement)}
    for statement in program.tree.find("Assign"):
        name, value = statement["targets"], statement["value"]
        if name.kind != "Name" or len(statement.all("targets")) > 1 or statement.parent.kind == "ClassDef":
            continue
        if name.value in (*evidence.timed, program.knob) or name.variable in mutated and value.kind != "Name":
            continue
        uses = reached(name)
        if not uses or not all(reaching(use) == [name] and not use.binds for use in uses):
            continue
        in_string = value.find("SimpleString") and any(use.enclosing("FormattedString") for use in uses)
        # Only a short value is worth writing more than once.
        if not in_string and (len(uses) == 1 or _is_trivial(value)) and all(means_the_same(value, u) for u in uses):
            yield statement, uses


def means_the_same(expression: Node, at: Node) -> bool:
    """Whether its names would stand for the same values there."""
    for name in expression.find("Name"):
        variable = name.variable
        if variable and expression.contains(variable.scope.node):
            continue
        if at.scope.lookup(name.value) is not variable:
            return False
        if variable and len(variable.bindings) > 1:
            spans = [(expression.statement.start + 1, at.statement.start)]
            spans += [(n.start, n.end) for n in at.ancestors() if n.kind in LOOPS and not n.contains(expression)]
            if any(variable.flow.bound_between(*span) for span in spans):
                return False
    return True


def _crosses_boundary(statement: Node, use: Node) -> bool:
    boundaries = (*FUNCTIONS, *LOOPS, *COMPREHENSIONS, "With")
    path = [use, *use.ancestors()]
    return any(n.parent.kind in boundaries and n.role != "iter" and not n.parent.contains(statement) for n in path)


def _is_trivial(value: Node) -> bool:
    if value.kind == "Tuple":
        return len(value.text) <= LINE_LENGTH and all(item.kind in LITERALS for item in value.children)
    return value.kind in (*LITERALS, "Name") or bool(value.qualified)


def fits_on_line(use: Node, text: str) -> bool:
    """A display that is about to be indexed or unpacked fits, since folding will shorten it."""
    start, end = use.lines
    folds = text[0] in "([{" and (use.plays("value", "Subscript") or use.parent.kind == "Assign")
    alone = use.parent.kind in ("Return", "Expr", "Assign")
    return folds or alone or end - start - len(use.text) + len(text) <= LINE_LENGTH
