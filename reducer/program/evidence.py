"""What a trial showed about a program's text."""

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from oracles import Computation
from reducer.program.liveness import head
from reducer.program.program import Program
from reducer.program.syntax import Node
from reducer.program.values import Value


@dataclass(frozen=True)
class Evidence:
    """The default knows nothing, and passes that need evidence then offer nothing."""

    program: Program
    observations: Mapping[str, Any] = field(default_factory=dict)
    culprit: Computation = Computation("")
    """Its stack holds only lines of this program."""
    timed: Collection[str] = ()
    """Names that the oracle needs."""
    focus: str = ""
    inherited_pins: frozenset[str] = frozenset()

    def carried_to(self, program: Program) -> "Evidence":
        """What still holds for an edited program that has not been run."""
        return Evidence(program, timed=self.timed, focus=self.focus, inherited_pins=self.pins)

    @functools.cached_property
    def anchors(self) -> list[tuple[int, int]]:
        """The spans of the calls that lead to the culprit, outermost first, or that are timed."""
        tree, spans = self.program.tree, list[tuple[int, int]]()
        if self.timed:
            names = [n for n in tree.find("Name", "Label") if n.value in self.timed and not n.binds]
            spans += [(name.start, name.end) for name in names]
        for (_, line), (start, end) in zip(self.culprit.stack, self.culprit.columns, strict=True):
            if line < len(tree.line_starts):
                offset = tree.line_starts[line - 1]
                text = self.program.source[offset : tree.line_starts[line] - 1].encode()
                start, end = (start, end) if end else (len(text) - len(text.lstrip()), len(text))
                spans.append(
                    (
                        offset + len(text[:start].decode(errors="ignore")),
                        offset + len(text[:end].decode(errors="ignore")),
                    )
                )
        return spans

    @functools.cached_property
    def anchor_lines(self) -> list[int]:
        return [self.program.tree.line_of(start) for start, _ in self.anchors]

    @functools.cached_property
    def pins(self) -> frozenset[str]:
        """The heads of the statements that must stay though nothing may read them."""
        return self.inherited_pins | {head(s) for s in self.program.tree.statements if self.is_anchor(s)}

    def is_anchor(self, statement: Node) -> bool:
        return statement.kind not in ("FunctionDef", "ClassDef") and self.line(statement) in self.anchor_lines

    def holds_culprit(self, node: Node) -> bool:
        start, end = node.outer
        return any(start <= first and last <= end for first, last in self.anchors)

    def line(self, node: Node) -> int:
        named = node.get("name") if node.kind in ("FunctionDef", "ClassDef") else None
        return self.program.tree.line_of((named or node).start)

    def times_run(self, statement: Node) -> int | None:
        """None if that is not known."""
        return self.observations["ran"].get(str(self.line(statement)), 0) if self.observations else None

    def times_evaluated(self, node: Node) -> int:
        return self._record(node)[0]

    def values(self, node: Node) -> list[Value]:
        """The first few different ones."""
        if node.kind in ("Integer", "Float", "Constant", "SimpleString"):
            return [Value("plain", node.text)]
        return [self._values[number] for number in self._record(node)[1:]]

    def value(self, node: Node) -> Value | None:
        """Its value, if it always had the same type and, if it has no arrays, was always the same."""
        values = self.values(node)
        steady = len(values) == 1 or values and values[0].homes and len(self.signature(node)) == 1
        return values[0] if steady else None

    def signature(self, node: Node) -> frozenset[str]:
        return frozenset(value.signature for value in self.values(node))

    @functools.cached_property
    def _values(self) -> list[Value]:
        return [Value.from_json(raw) for raw in self.observations["values"]]

    def _record(self, node: Node) -> list[int]:
        if not self.observations:
            return [0]
        tree = self.program.tree
        line = tree.line_of(node.start)
        start, end = node.start - tree.line_starts[line - 1], node.end - tree.line_starts[line - 1]
        # Python counts a tuple's parentheses as part of it, and libcst does not.
        own = node.kind == "Tuple" and node.parens > 0
        return self.observations["expressions"].get(f"{line}:{start - own}:{end + own}", [0])
