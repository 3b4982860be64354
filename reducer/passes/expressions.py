"""Replacing an expression by something that is already at hand."""

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from reducer.program.edit import Edit, replace
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.program.scopes import Scope, Variable
from reducer.program.syntax import COMPREHENSIONS, LITERALS, Node, start_of

T = TypeVar("T")

MAX_DEEP_PARTS = 4
MAX_RESULTS = 6
# So many variables are looked at, from each end, for one that can replace an expression.
MAX_LOOKS = 16
# Of an expression with more characters, the next part inward that gets edits has at most this share of its length.
LONG_EXPRESSION, NEXT_PART_SHARE = 400, 0.75


def _spaced_out(program: Program) -> Iterator[Node]:
    """The expressions, but of a long chain only some links: each holds all the rest, so all would be quadratic."""
    longest: dict[Node, float] = {}
    """What length a part of each may have."""
    for node in program.tree.expressions:
        length = node.end - node.start
        outer = next((outer for outer in node.ancestors() if outer in longest), None)
        if outer and length > longest[outer]:
            longest[node] = longest[outer]
        else:
            longest[node] = max(LONG_EXPRESSION, NEXT_PART_SHARE * length)
            yield node


def replace_by_parts(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """`f(g(x), y)` becomes `g(x)`, `x` or `y`. Parts of the same type are likely to do, at any depth."""
    for node in _spaced_out(program):
        if node.kind in ("Name", "Lambda", *LITERALS, *COMPREHENSIONS) or node.qualified:
            continue
        wanted, near = evidence.signature(node), dict.fromkeys(_operands(node))
        parts = [part for part in node.walk() if part is not node and part.scope is node.scope and part.is_expression]
        alike = dict.fromkeys(p for p in parts if wanted and p.role != "func" and evidence.signature(p) == wanted)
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


def _intermediate_results(node: Node, evidence: Evidence) -> Sequence[Node]:
    """What a function could return instead, whatever its type, if its caller does not mind."""
    calls = (
        [part for part in node.find("Call") if part is not node and part.scope is node.scope]
        if _is_result(node)
        else []
    )
    return _spread([call for call in calls if any("traced" in value.homes for value in evidence.values(call))])


def _spread(items: Sequence[T]) -> Sequence[T]:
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
    # Each list is in the order of binding. A function is never replaced by one that has a `def`.
    alike: dict[tuple[Scope, frozenset[str]], list[Variable]] = defaultdict(list)
    arrays: dict[Scope, list[Variable]] = defaultdict(list)
    for variable in sorted(signatures, key=_first_bound):
        has_arrays = "[" in "".join(signatures[variable])
        if has_arrays or variable.bindings[0].parent.kind != "FunctionDef":
            alike[variable.scope, signatures[variable]].append(variable)
        if has_arrays:
            arrays[variable.scope].append(variable)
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
        signature = evidence.signature(node)
        if values[0].homes or values[0].kind == "function" and node.role != "func":
            by_scope = [_first_and_last(alike[scope, signature], node) for scope in _scopes_around(node)]
            usable = by_scope[0] or sorted(itertools.chain(*by_scope), key=_first_bound)
            for variable in dict.fromkeys(usable[:1] + usable[-1:]):
                yield Edit.of("variable", 0.45, replace(node, variable.name))
        if _is_result(node):
            local = arrays[node.scope]
            for variable in map(local.__getitem__, _spread(_bound_before(local, node))):
                if variable is not node.variable and _is_visible(variable, node) and signatures[variable] != signature:
                    yield Edit.of("earlier result", 0.25, replace(node, variable.name))


def _first_bound(variable: Variable) -> int:
    return variable.bindings[0].start


def _bound_before(variables: list[Variable], node: Node) -> range:
    """The positions of those that may have a value there. A comprehension binds its own after the node."""
    end = node.start if node.scope is node.statement.scope else node.statement.end
    return range(bisect.bisect_left(variables, end, key=_first_bound))


def _scopes_around(node: Node) -> Iterator[Scope]:
    scope: Scope | None = node.scope
    while scope:
        yield scope
        scope = scope.parent


def _first_and_last(variables: list[Variable], node: Node) -> list[Variable]:
    """Of those that could stand in a node's place, and are not in it."""

    def usable(positions: Iterable[int]) -> list[Variable]:
        nearest = map(variables.__getitem__, itertools.islice(positions, MAX_LOOKS))
        return next(([v] for v in nearest if _is_visible(v, node) and not _is_used_in(v, node)), [])

    bound = _bound_before(variables, node)
    return usable(bound) + usable(reversed(bound))


def _is_used_in(variable: Variable, node: Node) -> bool:
    following = bisect.bisect_left(variable.uses, node.start, key=start_of)
    return following < len(variable.uses) and variable.uses[following].start < node.end


def _is_visible(variable: Variable, at: Node) -> bool:
    first = variable.bindings[0]
    bound = first.parent.kind in ("Param", "CompFor") or first.statement.start < at.statement.start
    recursive = first.parent.kind == "FunctionDef" and first.parent.contains(at)
    return bound and not recursive and at.scope.lookup(variable.name) is variable
