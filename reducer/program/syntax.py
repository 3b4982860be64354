"""libcst's tree, boiled down to what the passes need: a kind, a span of text, and children by role.

Source is in canonical form (see `canonical.py`), so it splits into top-level statements by its indentation.
Each is parsed on its own and remembered: an edit pays only for the statements that it touches.
"""

import dataclasses
import functools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

if TYPE_CHECKING:
    from reducer.program.scopes import Scope, Variable

LAYOUT = re.compile(
    r"whitespace|lpar|rpar|brace|bracket|comma|lines|semicolon|equal|dot|colon|header|footer|operator|asynchronous"
)
# Nodes that only hold another.
WRAPPERS = {"SimpleStatementLine", "IndentedBlock", "Element", "AssignTarget", "SubscriptElement", "Index"}
WRAPPERS |= {"Annotation", "ComparisonTarget", "AsName", "NameItem", "SimpleStatementSuite"}
LEAVES = {"Import", "ImportFrom", "ConcatenatedString"}
LABEL_ROLES = ("attr", "keyword")
NUMBERS = ("Integer", "Float", "Imaginary")
LITERALS = (*NUMBERS, "SimpleString", "Constant")
FUNCTIONS = ("FunctionDef", "Lambda")
LOOPS = ("For", "While")
COMPREHENSIONS = ("ListComp", "SetComp", "DictComp", "GeneratorExp")
TOP_LEVEL_START = re.compile(r"^(?!else:|except\b|finally:)\S", re.MULTILINE)


class Outline(NamedTuple):
    kind: str
    role: str
    start: int
    end: int
    parens: int
    value: str
    category: str
    children: tuple["Outline", ...]


class Node:
    """`value` is the text of a name or literal, the class of an operator, or the stars of an argument."""

    __slots__ = (
        *("source", "kind", "role", "start", "end", "parens", "value", "category"),
        *("parent", "children", "statement", "scope", "variable", "binds"),
    )
    scope: "Scope"

    def __init__(self, source: str, outline: Outline, offset: int, parent: "Node | None") -> None:
        self.source = source
        self.kind, self.role, start, end, self.parens, self.value, self.category, children = outline
        self.start, self.end = start + offset, end + offset
        self.parent: Node = parent or self
        self.statement: Node = self if self.category == "statement" or parent is None else parent.statement
        self.variable: Variable | None = None
        self.binds = False
        self.children = [Node(source, child, offset, self) for child in children]

    def __repr__(self) -> str:
        return f"{self.kind}({self.text!r})"

    def __getitem__(self, role: str) -> "Node":
        return self.all(role)[0]

    def get(self, role: str) -> "Node | None":
        return next((child for child in self.children if child.role == role), None)

    def all(self, role: str) -> list["Node"]:
        return [child for child in self.children if child.role == role]

    def walk(self) -> Iterator["Node"]:
        """Itself and its descendants, in the order of the text."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack += reversed(node.children)

    def find(self, *kinds: str) -> list["Node"]:
        return [node for node in self.walk() if node.kind in kinds]

    def ancestors(self) -> Iterator["Node"]:
        node = self
        while node.parent is not node:
            node = node.parent
            yield node

    def enclosing(self, *kinds: str) -> "Node | None":
        return next((node for node in self.ancestors() if node.kind in kinds), None)

    def contains(self, other: "Node") -> bool:
        return self.start <= other.start and other.end <= self.end

    def plays(self, role: str, kind: str) -> bool:
        return self.role == role and self.parent.kind == kind

    @property
    def text(self) -> str:
        """Without the parentheses around it."""
        return self.source[self.start : self.end]

    @property
    def outer(self) -> tuple[int, int]:
        """Its span with the parentheses around it."""
        start, end = self.start, self.end
        for _ in range(self.parens):
            start, end = self.source.rindex("(", 0, start), self.source.index(")", end) + 1
        return start, end

    @property
    def lines(self) -> tuple[int, int]:
        """The span of the whole lines that it stands on."""
        return self.source.rfind("\n", 0, self.start) + 1, self.source.find("\n", self.end) + 1

    @property
    def indent(self) -> str:
        return self.source[self.statement.lines[0] : self.statement.start]

    @property
    def is_expression(self) -> bool:
        """One that is evaluated, as opposed to assigned to."""
        return self.category == "expression" and not self.binds and self.kind not in ("Label", "StarredElement")

    @property
    def name(self) -> str:
        """Of a function, class or parameter."""
        return self["name"].value

    @property
    def positional(self) -> list["Node"]:
        """The values of a call's positional arguments, up to the first starred one."""
        values = []
        for arg in self.all("args"):
            if arg.value or arg.get("keyword"):
                break
            values.append(arg["value"])
        return values

    @property
    def keywords(self) -> dict[str, "Node"]:
        return {arg["keyword"].value: arg["value"] for arg in self.all("args") if arg.get("keyword")}

    @property
    def qualified(self) -> str:
        """`jax.lax.scan` for `lax.scan`, the name of a builtin, and empty for anything of the program's own."""
        if self.kind == "Attribute":
            base = self["value"].qualified
            return base and f"{base}.{self['attr'].value}"
        if self.kind != "Name":
            return ""
        return self.variable.imported if self.variable else self.value

    @property
    def callee(self) -> str:
        return self["func"].qualified if self.kind == "Call" else ""


def parse(source: str) -> Node:
    """Raises SyntaxError."""
    module = Node(source, Outline("Module", "", 0, len(source), 0, "", "", ()), 0, None)
    starts = [found.start() for found in TOP_LEVEL_START.finditer(source)]
    start = 0
    for previous, end in zip(starts, [*starts[1:], len(source)], strict=False):
        if source[previous] != "@":
            module.children += [Node(source, outline, start, module) for outline in _outline(source[start:end])]
            start = end
    return module


@functools.lru_cache(maxsize=4096)
def _outline(text: str) -> tuple[Outline, ...]:
    try:
        module = cst.parse_module(text)
    except (cst.ParserSyntaxError, cst.CSTValidationError) as error:
        raise SyntaxError(str(error)) from None
    positions = MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)
    line_starts = [0, 0, *(found.end() for found in re.finditer("\n", text))]

    def convert(node: object, role: str) -> list[Outline]:
        if isinstance(node, list | tuple):
            return [outline for item in node for outline in convert(item, role)]
        if not isinstance(node, cst.CSTNode):
            return []
        kind = type(node).__name__
        fields = () if kind in LEAVES else _fields(type(node))
        if kind == "Parameters":
            return [outline for field in fields for outline in convert(getattr(node, field), field)]
        if kind in WRAPPERS:
            return [outline for field in fields for outline in convert(getattr(node, field), role)]
        children = [outline for field in fields for outline in convert(getattr(node, field), field)]
        children.sort(key=lambda child: child.start)
        place = positions[node]
        start, end = line_starts[place.start.line] + place.start.column, line_starts[place.end.line] + place.end.column
        parens = len(node.lpar) if isinstance(node, cst.BaseExpression) else 0
        if children and kind not in ("Tuple", "GeneratorExp"):
            start = min(start, children[0].start - children[0].parens)  # decorators
        if kind in ("Arg", "Param", "DictElement", "StarredElement", "StarredDictElement"):
            end = children[-1].end + children[-1].parens  # not the comma
        value = getattr(node, "star", None) or getattr(node, "operator", None) or getattr(node, "value", "")
        if not isinstance(value, str):
            value = type(value).__name__ if hasattr(node, "operator") else ""
        if kind == "Name":
            kind = "Label" if role in LABEL_ROLES else "Constant" if value in ("True", "False", "None") else kind
        is_statement = isinstance(node, cst.BaseSmallStatement | cst.BaseCompoundStatement)
        category = "statement" if is_statement else "expression" if isinstance(node, cst.BaseExpression) else ""
        return [Outline(kind, role, start, end, parens, value, category, tuple(children))]

    return tuple(convert(module.body, "body"))


@functools.cache
def _fields(cls: type) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(cls) if not LAYOUT.search(field.name))
