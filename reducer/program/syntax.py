"""libcst's tree, boiled down to what the passes need: a kind, a span of text, and children by role.

Source is in canonical form (see `canonical.py`), so its indentation splits it into statements.
Each line is parsed on its own and remembered: an edit pays only for the lines that it touches.
"""

import bisect
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from reducer import deadline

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
DEFINITIONS = ("FunctionDef", "ClassDef", "Import", "ImportFrom")
LOOPS = ("For", "While")
COMPREHENSIONS = ("ListComp", "SetComp", "DictComp", "GeneratorExp")
LINE = re.compile(r"^( *)(\S.*)", re.MULTILINE)
LATER_CLAUSE = re.compile(r"else:|except\b|finally:")
# About what libcst takes to parse a text and find its positions, which nothing can interrupt.
PARSING_SECONDS_PER_CHARACTER = 2e-5


class Line(NamedTuple):
    indent: int
    start: int
    text: str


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
        *("parent", "children", "statement", "scope", "variable", "binds", "_by_role"),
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
        self._by_role: dict[str, list[Node]] | None = None
        self.children = [Node(source, child, offset, self) for child in children]

    def __repr__(self) -> str:
        return f"{self.kind}({self.text!r})"

    def __getitem__(self, role: str) -> "Node":
        return self._in_role(role)[0]

    def get(self, role: str) -> "Node | None":
        children = self._in_role(role)
        return children[0] if children else None

    def all(self, role: str) -> list["Node"]:
        return list(self._in_role(role))

    def _in_role(self, role: str) -> Sequence["Node"]:
        if self._by_role is None:
            by_role: dict[str, list[Node]] = {}
            for child in self.children:
                by_role.setdefault(child.role, []).append(child)
            self._by_role = by_role
        return self._by_role.get(role, ())

    def sibling(self, offset: int) -> "Node | None":
        """The next in the same role for 1, and the one before for -1."""
        siblings = self.parent._in_role(self.role)
        position = bisect.bisect_left(siblings, self.start, key=start_of) + offset
        return siblings[position] if 0 <= position < len(siblings) else None

    def walk(self) -> Iterator["Node"]:
        """Itself and its descendants, in the order of the text."""
        deadline.check()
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


def start_of(node: Node) -> int:
    return node.start


def starting_in(nodes: Sequence[Node], start: int, end: int) -> Sequence[Node]:
    """Of nodes in the order of the text, those that begin in a span."""
    return nodes[bisect.bisect_left(nodes, start, key=start_of) : bisect.bisect_left(nodes, end, key=start_of)]


def parse(source: str) -> Node:
    """Raises SyntaxError."""
    module = Node(source, Outline("Module", "", 0, len(source), 0, "", "", ()), 0, None)
    module.children = _block([Line(len(line[1]), line.start(2), line[2]) for line in LINE.finditer(source)], module)
    return module


def _block(lines: list[Line], parent: Node) -> list[Node]:
    statements: list[list[Line]] = []
    for line in lines:
        if line.indent < lines[0].indent:
            raise SyntaxError("unindent does not match any outer indentation level")
        goes_on = line.indent > lines[0].indent or LATER_CLAUSE.match(line.text)
        if statements and (goes_on or statements[-1][-1].text.startswith("@")):
            statements[-1].append(line)
        else:
            statements.append([line])
    return [node for statement in statements for node in _statement(statement, parent)]


def _statement(lines: list[Line], parent: Node) -> list[Node]:
    """A compound one is parsed with `pass` for each of its blocks, which are then put in."""
    deadline.check()
    first = lines[0]
    if len(lines) == 1:
        return [Node(parent.source, outline, first.start, parent) for outline in _outline(first.text + "\n")]
    deepest_clause = lines[1].indent if first.text.startswith("match ") else first.indent
    text, starts, rows = "", list[int](), list[list[Line]]()
    for is_clause, group in itertools.groupby(lines, lambda line: line.indent <= deepest_clause):
        for row in [[line] for line in group] if is_clause else [list(group)]:
            text += " " * (row[0].indent - first.indent)
            starts.append(len(text))
            rows.append(row)
            text += (row[0].text if is_clause else "pass") + "\n"

    def row_at(offset: int) -> int:
        return bisect.bisect_right(starts, offset) - 1

    def put_in_place(node: Node) -> list[Node]:
        row, last = row_at(node.start), row_at(node.end)
        if rows[row][0].indent > deepest_clause:
            return _block(rows[row], node.parent)
        node.children = [placed for child in node.children for placed in put_in_place(child)]
        node.start += rows[row][0].start - starts[row]
        node.end = node.end + rows[last][0].start - starts[last] if last == row else node.children[-1].end
        return [node]

    return [placed for outline in _outline(text) for placed in put_in_place(Node(parent.source, outline, 0, parent))]


# Room for all the lines of the longest program: with any fewer, each would be gone just before it is needed again.
@functools.lru_cache(maxsize=1 << 16)
def _outline(text: str) -> tuple[Outline, ...]:
    deadline.check(len(text) * PARSING_SECONDS_PER_CHARACTER)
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
