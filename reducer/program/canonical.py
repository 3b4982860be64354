"""One way to write each program, so that nothing later depends on how its author laid it out.

Canonical source has one statement per line, four spaces per level, one name per import, no `elif`, parentheses
around tuples, and no comment but the mark on lines that must be kept. A chain of `elif`s is nested, or if it is
long, a `match` with a guard for each.
"""

import re
from collections.abc import Sequence
from typing import Any

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from reducer import deadline
from reducer.program.program import KEEP
from reducer.program.syntax import PARSING_SECONDS_PER_CHARACTER

MARK = re.compile(r"#\s*reduce:\s*(keep|off|on)\b")
LINE_TAG = re.compile(r"  #(\d+)(k?)$")
# Nested, a longer one would soon reach Python's limit of 100 levels of indentation.
LONGEST_NESTED_CHAIN = 12
SPACE, NOTHING = cst.SimpleWhitespace(" "), cst.SimpleWhitespace("")
OPENERS = (cst.LeftParen, cst.LeftSquareBracket, cst.LeftCurlyBrace)
CLOSERS = (cst.RightParen, cst.RightSquareBracket, cst.RightCurlyBrace)


def canonicalize(source: str, quote_annotations: bool = False) -> tuple[str, list[int]]:
    """The canonical source, and for each of its lines the line that it came from. Raises libcst's syntax error."""
    deadline.check(len(source) * PARSING_SECONDS_PER_CHARACTER)
    wrapper = MetadataWrapper(cst.parse_module(source), unsafe_skip_copy=True)
    module = wrapper.visit(_Canonical(_protected_lines(source), quote_annotations))
    text = module.with_changes(header=(), footer=(), default_indent="    ", default_newline="\n").code
    lines, origins = list[str](), list[int]()
    for line in filter(str.strip, text.split("\n")):
        tag = LINE_TAG.search(line)
        lines.append(line[: tag.start()] + KEEP * bool(tag[2]) if tag else line)
        origins.append(int(tag[1]) if tag else origins[-1] if origins else 1)
    return "".join(line + "\n" for line in lines), origins


def _protected_lines(source: str) -> set[int]:
    protected, off = set(), False
    for number, line in enumerate(source.split("\n"), 1):
        mark = found[1] if (found := MARK.search(line)) else ""
        off = mark == "off" or off and mark != "on"
        if off or mark == "keep":
            protected.add(number)
    return protected


class _Canonical(cst.CSTTransformer):
    """Tags each line with a comment that holds its old number, since the layout is only known once printed."""

    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, protected: set[int], quote_annotations: bool) -> None:
        self._protected, self._quote_annotations = protected, quote_annotations
        self._in_long_chains: dict[cst.CSTNode, int] = {}

    def visit_If(self, node: cst.If) -> None:
        if node not in self._in_long_chains and len(chain := _chain(node)) > LONGEST_NESTED_CHAIN:
            self._in_long_chains |= {link: position for position, link in enumerate(chain)}

    def visit_FormattedStringExpression(self, node: cst.FormattedStringExpression) -> bool:
        return not node.equal  # `f"{a,b=}"` prints its own layout

    def _tag(self, node: cst.CSTNode, last: int | None = None) -> cst.TrailingWhitespace:
        place = self.get_metadata(PositionProvider, node)
        kept = not self._protected.isdisjoint(range(place.start.line, (last or place.end.line) + 1))
        return cst.TrailingWhitespace(cst.SimpleWhitespace("  "), cst.Comment(f"#{place.start.line}{'k' * kept}"))

    def on_leave(self, original: Any, updated: Any) -> Any:
        deadline.check()
        if (
            isinstance(updated, cst.ParenthesizedWhitespace)
            or isinstance(updated, cst.SimpleWhitespace)
            and updated.value
        ):
            return SPACE
        if isinstance(updated, cst.EmptyLine):
            return cst.RemoveFromParent()
        if isinstance(updated, cst.TrailingWhitespace):
            return cst.TrailingWhitespace()
        if isinstance(updated, cst.Newline):
            return cst.Newline()
        if isinstance(updated, OPENERS + CLOSERS):
            return type(updated)()
        if isinstance(updated, cst.Comma):
            return cst.Comma(whitespace_after=SPACE)
        if isinstance(updated, cst.SimpleStatementLine):
            return cst.FlattenSentinel(self._lines(original, updated.body))
        if isinstance(updated, cst.SimpleStatementSuite):
            return cst.IndentedBlock(self._lines(original, updated.body))
        if isinstance(updated, cst.IndentedBlock):
            return updated.with_changes(indent=None)
        if isinstance(updated, cst.Else | cst.Finally):
            updated = updated.with_changes(whitespace_before_colon=NOTHING)
        if isinstance(updated, cst.Match):
            return updated.with_changes(whitespace_after_match=SPACE, indent=None)
        if isinstance(getattr(updated, "body", None), cst.IndentedBlock):
            return self._compound(original, updated)
        if isinstance(updated, cst.Decorator):
            return updated.with_changes(trailing_whitespace=self._tag(original))
        if isinstance(updated, cst.Annotation) and self._quote_annotations:
            text = cst.Module([]).code_for_node(updated.annotation)
            return updated.with_changes(annotation=cst.SimpleString(repr(text)))
        return _expression(updated)

    def _compound(self, original: Any, updated: Any) -> cst.CSTNode:
        first_inside = self.get_metadata(PositionProvider, original.body).start.line
        header_end = max(first_inside - 1, self.get_metadata(PositionProvider, original).start.line)
        updated = updated.with_changes(body=updated.body.with_changes(header=self._tag(original, header_end)))
        if original in self._in_long_chains:
            return updated if self._in_long_chains[original] else _as_match(updated)
        if isinstance(getattr(updated, "orelse", None), cst.If):
            return updated.with_changes(orelse=cst.Else(cst.IndentedBlock([updated.orelse])))
        if isinstance(updated, cst.FunctionDef):
            return updated.with_changes(whitespace_before_params=NOTHING)
        return updated

    def _lines(
        self, original: cst.CSTNode, statements: Sequence[cst.BaseSmallStatement]
    ) -> list[cst.SimpleStatementLine]:
        return [
            cst.SimpleStatementLine([part.with_changes(semicolon=cst.MaybeSentinel.DEFAULT)], (), self._tag(original))
            for statement in statements
            for part in _split(statement)
        ]


def _chain(first: cst.If) -> list[cst.If]:
    chain = [first]
    while isinstance(following := chain[-1].orelse, cst.If):
        chain.append(following)
    return chain


def _as_match(first: cst.If) -> cst.Match:
    chain = _chain(first)
    guarded = {"whitespace_before_if": SPACE, "whitespace_after_if": SPACE}
    cases = [cst.MatchCase(cst.MatchAs(), link.body, link.test, **guarded) for link in chain]  # type: ignore[arg-type]
    if otherwise := chain[-1].orelse:
        cases.append(cst.MatchCase(cst.MatchAs(), otherwise.body))
    return cst.Match(cst.Name("None"), cases)


def _split(statement: cst.BaseSmallStatement) -> list[cst.BaseSmallStatement]:
    if not isinstance(statement, cst.Import | cst.ImportFrom) or isinstance(statement.names, cst.ImportStar):
        return [statement]
    bare: dict[str, Any] = (
        {"lpar": None, "rpar": None, "whitespace_after_import": SPACE} if isinstance(statement, cst.ImportFrom) else {}
    )
    aliases = [alias.with_changes(comma=cst.MaybeSentinel.DEFAULT) for alias in statement.names]
    return [statement.with_changes(names=[alias], **bare) for alias in aliases]


def _expression(node: Any) -> cst.CSTNode:
    if isinstance(node, cst.Call):
        return node.with_changes(args=_without_last_comma(node.args), whitespace_before_args=NOTHING)
    if isinstance(node, cst.Tuple):
        elements = [e.with_changes(comma=cst.MaybeSentinel.DEFAULT) for e in node.elements]
        return node.with_changes(elements=elements, lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
    if isinstance(node, cst.List | cst.Set | cst.Dict):
        return node.with_changes(elements=_without_last_comma(node.elements))
    if isinstance(node, cst.Arg):
        return node.with_changes(whitespace_after_arg=NOTHING)
    if isinstance(node, cst.Param):
        return node.with_changes(comma=cst.MaybeSentinel.DEFAULT, whitespace_after_param=NOTHING)
    if isinstance(node, cst.Attribute) and not isinstance(node.value, cst.Integer):
        return node.with_changes(dot=cst.Dot())
    if isinstance(node, cst.SimpleString) and (len(node.quote) == 3 or "\n" in node.value):
        return node.with_changes(value=repr(node.evaluated_value))
    if isinstance(node, cst.FormattedString) and any("\n" in getattr(part, "value", "") for part in node.parts):
        return _on_one_line(node)
    return node


def _without_last_comma(items: Sequence[Any]) -> list[Any]:
    return [*items[:-1], *(item.with_changes(comma=cst.MaybeSentinel.DEFAULT) for item in items[-1:])]


def _on_one_line(string: cst.FormattedString) -> cst.FormattedString:
    raw = "r" in string.prefix

    def escaped(text: str) -> str:
        return (text.replace("\\", "\\\\") if raw else text.replace("\\\n", "")).replace("\n", "\\n")

    parts = [
        p.with_changes(value=escaped(p.value)) if isinstance(p, cst.FormattedStringText) else p for p in string.parts
    ]
    return string.with_changes(parts=parts, start="f" + string.quote)
