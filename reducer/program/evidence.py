"""What a trial showed about a program's text."""

import contextlib
import functools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from oracles import Computation
from reducer import deadline
from reducer.program import knob
from reducer.program.derived import NotDerivable, TwoSizes
from reducer.program.liveness import head, mutated_by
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
    repeats_matter: bool = False
    """The cost adds up over the calls of the culprit."""
    cut_short: bool = False
    """The trial was stopped before the program's end."""
    lower: "Evidence | None" = None
    """The same lines as they ran with the knob at `lower_value`, which shows what follows the knob."""
    lower_value: int = 0

    def carried_to(self, program: Program) -> "Evidence":
        """What still holds for an edited program that has not been run."""
        return Evidence(program, {}, Computation(""), self.timed, self.focus, self.pins, self.repeats_matter)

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
        pinned = [s for s in self.program.tree.statements if self.is_anchor(s)]
        if self.focus == "memory_growth":  # what is stored and never read is the cost
            pinned += [s for s in self.program.tree.statements if mutated_by(s) and (self.times_run(s) or 0) > 1]
        return self.inherited_pins | set(map(head, pinned))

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

    def rounds(self, loop: Node) -> int:
        """How often its body ran each time; 0 if that is not known."""

        def counted(evidence: Evidence) -> int:
            entered = evidence.times_run(loop) if loop.kind != "CompFor" else None
            return (evidence.times_run(loop["body"]) or 0) // entered if entered else 0

        return self._derived(counted)

    def times_evaluated(self, node: Node) -> int:
        return self._derived(lambda evidence: evidence._record(node)[0])

    def _derived(self, count: Callable[["Evidence"], int]) -> int:
        if self.lower:
            with contextlib.suppress(NotDerivable):
                return self._sizes.number(count(self), count(self.lower))
        return count(self)

    @functools.cached_property
    def _sizes(self) -> TwoSizes:
        return TwoSizes(self.program.knob, knob.value_of(self.program), self.lower_value)

    def values(self, node: Node) -> list[Value]:
        """The first few different ones."""
        deadline.check()
        if node.kind in ("Integer", "Float", "Constant", "SimpleString"):
            return [Value("plain", node.text)]
        numbers, lower = self._record(node)[1:], self.lower._record(node)[1:] if self.lower else []
        if not lower:
            return [self._values[number] for number in numbers]
        # Of a value that changes as the program runs, only the first is known to be the same one at both sizes.
        alike = len(lower) == len(numbers) or len({self._values[number].signature for number in numbers}) == 1
        return [
            self._across(number, lower[min(position, len(lower) - 1)])
            if alike or not position
            else self._values[number]
            for position, number in enumerate(numbers)
        ]

    @functools.cached_property
    def _across(self) -> Callable[[int, int], Value]:
        lower = self.lower
        assert lower is not None
        return functools.cache(lambda ours, theirs: self._sizes.value(self._values[ours], lower._values[theirs]))

    def value(self, node: Node) -> Value | None:
        """Its value, if it always had the same type and, if it has no arrays, was always the same."""
        values = self.values(node)
        steady = len(values) == 1 or values and values[0].homes and len(self.signature(node)) == 1
        return values[0] if steady else None

    def signature(self, node: Node) -> frozenset[str]:
        return frozenset(value.signature for value in self.values(node))

    @functools.cached_property
    def _values(self) -> list[Value]:
        return [self._as_read(Value.from_json(raw)) for raw in self.observations["values"]]

    def _as_read(self, value: Value) -> Value:
        """A config object is the attributes that the program reads of it, or if it reads none, its items."""
        parts = tuple(map(self._as_read, value.parts))
        if value.kind != "settings":
            return replace(value, parts=parts) if parts else value
        if self._attributes.intersection(value.methods):
            return Value("object", name=value.name)  # it does more than hold them
        read = {key: part for key, part in zip(value.keys, parts, strict=True) if key in self._attributes}
        if read:
            return Value("record", name="SimpleNamespace", keys=tuple(read), parts=tuple(read.values()))
        return Value("dict", name=value.name, keys=tuple(map(repr, value.keys)), parts=parts)

    def is_a_librarys_state(self, value: Value) -> bool:
        """Arrays under keys that the program never names, where the library is the cost and so will stay.

        Written out, they would be longer than the call that makes them, and no edit could simplify them.
        """
        if self.focus != "wall_time" or self.timed or value.kind != "dict" or not value.homes:
            return False
        return not any(key[1:-1] in self.program.source for key in value.keys)

    def is_a_librarys_option(self, node: Node) -> bool:
        """An object such as a solver's controller, which the program makes with a library and hands back to it.

        It holds only plain values, as a config does. But no dictionary or namespace can stand in for it.
        """
        made = (node.variable.definition if node.variable else None) or node
        package = made.callee.partition(".")[0]
        if package not in (*self.program.libraries.values(), *self.program.kept_imports):
            return False
        variable = made.parent["targets"].variable if made.plays("value", "Assign") else None
        is_handed_back = any(
            use.parent.kind == "Arg" and not use.parent.value and use.parent.parent.callee.startswith(f"{package}.")
            for use in (variable.uses if variable else [made])
        )
        return is_handed_back and any(
            value.kind in ("dict", "record") and not value.homes for value in self.values(node)
        )

    @functools.cached_property
    def _attributes(self) -> frozenset[str]:
        return frozenset(node["attr"].value for node in self.program.tree.find("Attribute") if not node.qualified)

    def _record(self, node: Node) -> list[int]:
        if not self.observations:
            return [0]
        tree = self.program.tree
        line = tree.line_of(node.start)
        start, end = node.start - tree.line_starts[line - 1], node.end - tree.line_starts[line - 1]
        # Python counts a tuple's parentheses as part of it, and libcst does not.
        own = node.kind == "Tuple" and node.parens > 0
        return self.observations["expressions"].get(f"{line}:{start - own}:{end + own}", [0])
