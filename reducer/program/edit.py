"""Edits as data: changes to spans of a program's text."""

import bisect
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reducer import deadline
from reducer.program.precedence import fitted
from reducer.program.syntax import Node


class Change(NamedTuple):
    start: int
    end: int
    text: str

    def overlaps(self, other: "Change") -> bool:
        return self.start < other.end and other.start < self.end


@dataclass(frozen=True)
class Edit:
    """Changes that only make sense together."""

    kind: str
    odds: float
    """A first guess at the chance that the program stays slow. The search learns better ones."""
    changes: tuple[Change, ...]
    opens: bool = False
    """It pays only through the tidying that it makes possible, so the two are judged together."""

    @classmethod
    def of(cls, kind: str, odds: float, *changes: Change, opens: bool = False) -> "Edit":
        deadline.check()
        return cls(kind, odds, tuple(sorted(dict.fromkeys(changes), key=_span)), opens)


def _span(change: Change) -> tuple[int, int]:
    return change.start, change.end


def replace(node: Node, text: str) -> Change:
    return Change(*node.outer, fitted(text, node) if node.category == "expression" and node.kind != "Label" else text)


def delete(statement: Node) -> Change:
    return Change(*statement.lines, "")


def rewrite(statement: Node, code: str) -> Change:
    """`code` is unindented, and may have several lines."""
    return Change(*statement.lines, _indented(code, statement))


def insert_before(statement: Node, code: str) -> Change:
    return Change(statement.lines[0], statement.lines[0], _indented(code, statement))


def _indented(code: str, like: Node) -> str:
    return textwrap.indent(code.rstrip("\n") + "\n", like.indent) if code else ""


def drop(item: Node) -> Change:
    """Takes an item out of a list of arguments, parameters or elements. A comma left dangling is swept up later."""
    if following := item.sibling(1):
        return Change(item.outer[0], following.outer[0], "")
    return Change(item.outer[0], item.outer[1] + item.source.startswith(",", item.outer[1]), "")


def splice(source: str, changes: Iterable[Change], start: int = 0, end: int | None = None) -> str:
    """`source[start:end]` with those of the changes made that lie in it. One inside an earlier one is skipped."""
    end = len(source) if end is None else end
    pieces, position = [], start
    for change in sorted(changes, key=lambda change: (change.start, change.end > change.start, -change.end)):
        if position <= change.start and change.end <= end:
            pieces += [source[position : change.start], change.text]
            position = change.end
    return "".join(pieces) + source[position:end]


def text_with(node: Node, changes: Iterable[Change]) -> str:
    changes = list(changes)
    whole = next((change for change in changes if _span(change) == node.outer), None)
    return whole.text if whole else splice(node.source, changes, node.start, node.end)


def block_with(statements: Sequence[Node], changes: Iterable[Change] = ()) -> str:
    """The unindented source of adjacent statements."""
    if not statements:
        return ""
    return textwrap.dedent(splice(statements[0].source, changes, statements[0].lines[0], statements[-1].lines[1]))


class Claims:
    """The spans that a set of edits has taken, to keep out others that would collide."""

    def __init__(self, spans: Iterable[tuple[int, int]] = ()) -> None:
        self._spans: list[tuple[int, int]] = []
        """In order, and none overlaps another."""
        self.add(spans)

    def overlaps(self, start: int, end: int) -> bool:
        before = bisect.bisect_left(self._spans, (end, -1))
        return before > 0 and self._spans[before - 1][1] > start

    def collides(self, edit: Edit) -> bool:
        return any(self.overlaps(change.start, change.end) for change in edit.changes)

    def add(self, spans: Iterable[tuple[int, int]]) -> None:
        """They may overlap one another, but none that is taken."""
        merged: list[tuple[int, int]] = []
        for start, end in sorted(spans):
            if merged and start < merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
            else:
                merged.append((start, end))
        for span in merged:
            bisect.insort(self._spans, span)

    def take(self, edit: Edit) -> bool:
        if self.collides(edit):
            return False
        self.add(map(_span, edit.changes))
        return True


def compatible(edits: Iterable[Edit]) -> list[Edit]:
    """As many as can be made at once, the earlier ones first."""
    claims = Claims()
    return [edit for edit in edits if claims.take(edit)]
