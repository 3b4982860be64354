"""Which variable each name stands for, and which assignments can reach each use."""

import builtins
import keyword
import re
from collections.abc import Container
from dataclasses import dataclass, field

from reducer.program.syntax import COMPREHENSIONS, FUNCTIONS, LOOPS, Node

BUILTINS = frozenset({*dir(builtins), "__file__", "__class__", "__builtins__"})
IMPORT = re.compile(r"(?:from (\S+) )?import (\S+)(?: as (\S+))?")
BINDING_ROLES = {"targets", "target", "asname", "name", "rest"}
ALWAYS_BINDS = ("Assign", "AugAssign", "FunctionDef", "ClassDef", "Import", "ImportFrom")


@dataclass(eq=False)
class Variable:
    name: str
    scope: "Scope"
    bindings: list[Node] = field(default_factory=list)
    """Names that are assigned to, or import statements."""
    uses: list[Node] = field(default_factory=list)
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
    variable = use.variable
    if variable is None:
        return []
    bindings = variable.bindings
    if len(bindings) == 1 or variable.imported or any(n.scope.frame is not variable.scope for n in (use, *bindings)):
        return bindings
    path = [use, *use.ancestors()]
    blocks = {id(node.parent) for node in path if node.role == "body"}
    loops = [node.parent for node in path if node.parent.kind in LOOPS and node.role != "iter"]
    found = []
    for binding in reversed(bindings):
        statement = binding.statement
        if statement.start >= use.statement.start and binding.parent.kind != "Param":
            continue
        found.append(binding)
        in_header = statement.kind in ("For", "With", "FunctionDef") and id(statement) in blocks
        if (
            in_header
            or binding.parent.kind == "Param"
            or statement.kind in ALWAYS_BINDS
            and id(statement.parent) in blocks
        ):
            loops = [loop for loop in loops if not loop.contains(binding)]
            break
    return found + [b for b in bindings if b not in found and any(loop.contains(b) for loop in loops)]


def reached(binding: Node) -> list[Node]:
    """The uses that may see a binding's value."""
    return [use for use in binding.variable.uses if binding in reaching(use)] if binding.variable else []


def fresh_name(stem: str, *taken: Container[str]) -> str:
    name, number = stem, 1
    while keyword.iskeyword(name) or name in BUILTINS or any(name in names for names in taken):
        number += 1
        name = f"{stem}{number}"
    return name
