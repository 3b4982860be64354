"""Replacing an expression by something that is already at hand."""

import math
from collections.abc import Iterator
from typing import TypeVar

from reducer.program.edit import Edit, replace
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.program.scopes import Variable
from reducer.program.syntax import COMPREHENSIONS, LITERALS, Node

T = TypeVar("T")

MAX_DEEP_PARTS = 4
MAX_VARIABLES = 2
MAX_RESULTS = 6


def replace_by_parts(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """`f(g(x), y)` becomes `g(x)`, `x` or `y`. Parts of the same type are likely to do, at any depth."""
    for node in program.tree.expressions:
        if node.kind in ("Name", "Lambda", *LITERALS, *COMPREHENSIONS) or node.qualified:
            continue
        wanted, near = evidence.signature(node), _operands(node)
        alike = [part for part in node.walk() if part is not node and part.scope is node.scope and part.is_expression]
        alike = [part for part in alike if wanted and evidence.signature(part) == wanted and part.role != "func"]
        deep = list({part.text: part for part in alike if part not in near}.values())
        deep = sorted(deep, key=lambda part: part.end - part.start)[:MAX_DEEP_PARTS]
        for part in dict.fromkeys([*near, *deep, *_intermediate_results(node, evidence)]):
            if evidence.holds_culprit(node) and not evidence.holds_culprit(part):
                continue
            if part in alike:
                yield Edit.of("part", 0.6, replace(node, part.text))
            elif (odds := _odds_of_other_type(node, part, evidence)) > 0:
                yield Edit.of("other part", odds, replace(node, part.text))


def _is_result(node: Node) -> bool:
    return node.parent.kind == "Return" or node.plays("body", "Lambda")


def _intermediate_results(node: Node, evidence: Evidence) -> list[Node]:
    """What a function could return instead, whatever its type, if its caller does not mind."""
    calls = (
        [part for part in node.find("Call") if part is not node and part.scope is node.scope]
        if _is_result(node)
        else []
    )
    return _spread([call for call in calls if any("traced" in value.homes for value in evidence.values(call))])


def _spread(items: list[T]) -> list[T]:
    return items[:: math.ceil(len(items) / MAX_RESULTS) or 1]


def _operands(node: Node) -> list[Node]:
    found = []
    for child in node.children:
        if child.role == "func":
            while child.kind in ("Attribute", "Subscript") and not child.qualified:
                child = child["value"]  # `x` of `x.at[i].set(y)`
            found += [child] if child.role != "func" and not child.qualified else []
        elif child.kind in ("Arg", "DictElement", "StarredElement"):
            found.append(child["value"])
        elif child.is_expression and child.role != "slice":
            found.append(child)
    return found


def _odds_of_other_type(node: Node, part: Node, evidence: Evidence) -> float:
    if node.parent.kind == "Expr":
        return 0.9 if evidence.holds_culprit(part) else 0.1
    whole, piece = evidence.values(node), evidence.values(part)
    if part.kind == "Lambda":
        return 0.4 if whole and whole[0].kind == "function" else 0.0
    if not whole or not piece:
        return 0.3
    if _is_result(node) and piece[0].homes:
        return 0.25
    if whole[0].family and piece[0].family:
        return 0.35 if whole[0].shape == piece[0].shape else 0.05 if part.kind in LITERALS else 0.2
    is_alike = (whole[0].kind, whole[0].name, whole[0].family) == (piece[0].kind, piece[0].name, piece[0].family)
    return 0.1 if whole[0].homes and piece[0].homes or is_alike else 0.0


def replace_by_variables(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Rewire an expression to an earlier variable of its type, and return from a function with an earlier result."""
    signatures: dict[Variable, frozenset[str]] = {}
    for name in program.tree.find("Name"):
        if name.variable and not name.binds and not name.variable.imported and (seen := evidence.signature(name)):
            signatures.setdefault(name.variable, seen)
    by_signature: dict[frozenset[str], list[Variable]] = {}
    for variable in sorted(signatures, key=lambda variable: variable.bindings[0].start):
        by_signature.setdefault(signatures[variable], []).append(variable)
    for node in program.tree.expressions:
        values = evidence.values(node)
        if (
            not values
            or node.kind in LITERALS
            or node.qualified
            or node.parent.kind == "Expr"
            or evidence.holds_culprit(node)
        ):
            continue
        inside = {name.variable for name in node.find("Name")}
        if values[0].homes or values[0].kind == "function" and node.role != "func":
            visible = [
                v for v in by_signature.get(evidence.signature(node), ()) if v not in inside and _is_visible(v, node)
            ]
            if not values[0].homes:
                visible = [variable for variable in visible if variable.bindings[0].parent.kind != "FunctionDef"]
            local = [variable for variable in visible if variable.scope is node.scope] or visible
            for variable in dict.fromkeys([*local[: MAX_VARIABLES - 1], *local[-1:]]):
                yield Edit.of("variable", 0.45, replace(node, variable.name))
        if _is_result(node):
            local = [v for v in node.scope.variables.values() if v is not node.variable and _is_visible(v, node)]
            arrays = [v for v in local if v in signatures and "[" in "".join(signatures[v])]
            for variable in _spread(arrays):
                if signatures[variable] != evidence.signature(node):
                    yield Edit.of("earlier result", 0.25, replace(node, variable.name))


def _is_visible(variable: Variable, at: Node) -> bool:
    first = variable.bindings[0]
    bound = first.parent.kind in ("Param", "CompFor") or first.statement.start < at.statement.start
    recursive = first.parent.kind == "FunctionDef" and first.parent.contains(at)
    return bound and not recursive and at.scope.lookup(variable.name) is variable
