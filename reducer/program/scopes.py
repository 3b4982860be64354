"""Which variable each name stands for, and which assignments can reach each use."""

import bisect
import builtins
import functools
import keyword
import re
from collections.abc import Container
from dataclasses import dataclass, field

from reducer import deadline
from reducer.program.syntax import COMPREHENSIONS, FUNCTIONS, LOOPS, Node

BUILTINS = frozenset({*dir(builtins), "__file__", "__class__", "__builtins__"})
IMPORT = re.compile(r"(?:from (\S+) )?import (\S+)(?: as (\S+))?")
BINDING_ROLES = {"targets", "target", "asname", "name", "rest"}
ALWAYS_BINDS = ("Assign", "AugAssign", "FunctionDef", "ClassDef", "Import", "ImportFrom")
# A use that may see more bindings than this is taken to see them all. Listing them for each use would be quadratic.
MOST_REACHING = 16


@dataclass(eq=False)
class Variable:
    name: str
    scope: "Scope"
    bindings: list[Node] = field(default_factory=list)
    """Names that are assigned to, or import statements."""
    uses: list[Node] = field(default_factory=list)
    """In the order of the text."""
    imported: str = ""

    @property
    def is_parameter(self) -> bool:
        return self.bindings[0].parent.kind == "Param"

    @property
    def definition(self) -> Node | None:
        """The `def`, `class` or assigned value, if there is just one."""
        if len(self.bindings) != 1:
            return None
        owner = self.bindings[0].parent
        if owner.kind in ("FunctionDef", "ClassDef") and not self.imported:
            return owner
        return owner["value"] if owner.kind == "Assign" else None

    @functools.cached_property
    def flow(self) -> "Flow":
        return Flow(self)


class Flow:
    """Which of a variable's bindings each of its uses may see."""

    def __init__(self, variable: Variable) -> None:
        self._variable = variable
        self._bindings = sorted(variable.bindings, key=_statement_start)
        self._is_local = not variable.imported and all(b.scope.frame is variable.scope for b in variable.bindings)
        self.reaching: dict[Node, list[Node]] = {}
        self.reached: dict[Node, list[Node]] = {binding: [] for binding in variable.bindings}
        """Without the uses that see all."""
        self.seeing_all: list[Node] = []
        for use in variable.uses:
            deadline.check()
            self.reaching[use] = seen = self.seen_from(use)
            if seen is variable.bindings:
                self.seeing_all.append(use)
            else:
                for binding in seen:
                    self.reached[binding].append(use)

    def bound_between(self, start: int, end: int) -> range:
        """The positions of the bindings whose statements begin in a span."""
        return range(*(bisect.bisect_left(self._bindings, offset, key=_statement_start) for offset in (start, end)))

    def seen_from(self, use: Node) -> list[Node]:
        variable, bindings = self._variable, self._bindings
        if len(bindings) == 1 or not self._is_local or use.scope.frame is not variable.scope:
            return variable.bindings
        path = [use, *use.ancestors()]
        blocks = {node.parent for node in path if node.role == "body"}
        loops = [node.parent for node in path if node.parent.kind in LOOPS and node.role != "iter"]
        # A lambda's parameter is in the same statement as its uses.
        earlier = self.bound_between(0, use.statement.start) or range(variable.is_parameter)
        found = []
        for position in earlier[::-1][: MOST_REACHING + 1]:
            found.append(binding := bindings[position])
            if _is_sure_to_bind(binding, blocks):
                loops = [loop for loop in loops if not loop.contains(binding)]
                break
        # In a loop, a later binding is seen in the next round. The outermost loop holds the others.
        in_loop = self.bound_between(loops[-1].start, loops[-1].end) if loops else range(0)
        found += [bindings[position] for position in in_loop[: MOST_REACHING + 1] if bindings[position] not in found]
        return found if len(found) <= MOST_REACHING else variable.bindings


def _statement_start(node: Node) -> int:
    return node.statement.start


def _is_sure_to_bind(binding: Node, blocks: set[Node]) -> bool:
    """Before a later use, which is in the bodies of these."""
    statement = binding.statement
    in_header = statement.kind in ("For", "With", "FunctionDef") and statement in blocks
    return in_header or binding.parent.kind == "Param" or statement.kind in ALWAYS_BINDS and statement.parent in blocks


@dataclass(eq=False)
class Scope:
    node: Node
    parent: "Scope | None"
    variables: dict[str, Variable] = field(default_factory=dict)
    declared: dict[str, str] = field(default_factory=dict)
    """Names in `global` and `nonlocal` statements."""
    free: set[str] = field(default_factory=set)
    """Names that are used in it, at any depth, and come from outside."""

    def lookup(self, name: str) -> Variable | None:
        scope: Scope | None = self
        while scope:
            if scope.declared.get(name) == "Global":
                return scope.module.variables.get(name)
            if name in scope.variables and (scope is self or scope.node.kind != "ClassDef"):
                return scope.variables[name]
            scope = scope.parent
        return None

    @property
    def module(self) -> "Scope":
        return self.parent.module if self.parent else self

    @property
    def frame(self) -> "Scope":
        """The function, class or module that it runs in."""
        return self.parent.frame if self.parent and self.node.kind in COMPREHENSIONS else self

    def __contains__(self, name: object) -> bool:
        """Whether a new variable of this name would clash."""
        return name in self.variables or name in self.free


def imported_name(statement: Node) -> tuple[str, str]:
    """The name that a canonical import binds, and what it stands for."""
    found = IMPORT.match(statement.text)
    assert found is not None
    package, name, alias = found.groups()
    if package:
        return alias or name, f"{package.removesuffix('.')}.{name}"
    top = name.partition(".")[0]
    return (alias, name) if alias else (top, top)


def resolve(module: Node) -> list[Node]:
    """Fills in `scope`, `binds` and `variable` on every node. Returns the names that nothing binds."""
    bindings: list[tuple[Node, str]] = []
    uses: list[Node] = []

    def visit(node: Node, scope: Scope, binds: bool) -> None:
        node.scope, node.binds = scope, binds
        if node.statement is node:
            deadline.check()
        if node.kind == "Name":
            if binds:
                bindings.append((node, node.value))
            if not binds or node.parent.kind in ("AugAssign", "Del"):
                uses.append(node)
        elif node.kind in ("Import", "ImportFrom"):
            bindings.append((node, imported_name(node)[0]))
        elif node.kind in ("Global", "Nonlocal"):
            scope.declared.update((name.value, node.kind) for name in node.children)
        inner = Scope(node, scope) if node.kind in (*FUNCTIONS, "ClassDef", *COMPREHENSIONS) else scope
        for child in node.children:
            outside = child.role in ("name", "decorators", "returns", "bases", "keywords") and inner is not scope
            where = scope if outside else inner
            evaluated_outside = (
                node.kind == "Param" and child.role != "name" or node.role == "for_in" and child.role == "iter"
            )
            if evaluated_outside and scope.parent:
                where = scope.parent
            elif node.kind == "NamedExpr" and child.role == "target":
                where = scope.frame
            unpacks = binds and node.kind in ("Tuple", "List", "StarredElement")
            visit(child, where, unpacks or child.role in BINDING_ROLES)

    visit(module, Scope(module, None), False)
    for node, name in sorted(bindings, key=lambda binding: binding[1] in binding[0].scope.declared):
        home = node.scope.module if node.scope.declared.get(name) == "Global" else node.scope
        variable = home.lookup(name) if home.declared.get(name) == "Nonlocal" else None
        node.variable = variable or home.variables.setdefault(name, Variable(name, home))
        node.variable.bindings.append(node)
        if node.kind != "Name":
            node.variable.imported = imported_name(node)[1]
    for node in uses:
        node.variable = node.scope.lookup(node.value)
        if node.variable and node.parent.kind not in ("Global", "Nonlocal"):
            node.variable.uses.append(node)
        scope: Scope | None = node.scope
        while scope and not (node.variable and node.variable.scope is scope):
            scope.free.add(node.value)
            scope = scope.parent
    return [node for node in uses if node.variable is None and node.value not in BUILTINS]


def reaching(use: Node) -> list[Node]:
    """The bindings whose value a use may see."""
    if use.variable is None:
        return []
    flow = use.variable.flow
    return flow.reaching[use] if use in flow.reaching else flow.seen_from(use)


def reached(binding: Node) -> list[Node]:
    """The uses that may see a binding's value."""
    if binding.variable is None:
        return []
    flow = binding.variable.flow
    own = flow.reached.get(binding)
    if own is None:
        return []
    return flow.seeing_all + own if own else flow.seeing_all


def fresh_name(stem: str, *taken: Container[str]) -> str:
    name, number = stem, 1
    while keyword.iskeyword(name) or name in BUILTINS or any(name in names for names in taken):
        number += 1
        name = f"{stem}{number}"
    return name
