"""The numbers of a program that can be turned up and down: dimensions, trip counts and ranks."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from reducer.program.edit import Edit, replace, splice
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.program.syntax import Node

SMALLEST_KNOB = 3
# Above this, a multiple or a neighbour of a number is unlikely to be a coincidence.
DISTINCTIVE = 11
NOT_SIZES = ("axis", "axes", "argnums", "static_argnums", "donate_argnums", "in_axes", "out_axes", "seed")


@dataclass(frozen=True)
class Knob:
    """All occurrences of one number, which move together because dimensions must agree."""

    value: int
    reach: str = "equal"
    """`related` also moves its multiples and neighbours; `loops` only moves it inside `range`."""

    def places(self, program: Program) -> list[Node]:
        numbers = _numbers(program)
        equal = [node for node, value in numbers if value == self.value]
        if self.reach == "loops":
            return [node for node in equal if node.parent.parent.callee == "range"]
        if self.reach == "related" and self.value >= DISTINCTIVE:
            return [node for node, value in numbers if value % self.value == 0 or abs(value - self.value) == 1]
        return equal

    def at(self, value: int) -> "Knob":
        return Knob(value, self.reach)

    def counts_a_loop(self, program: Program) -> bool:
        return bool(Knob(self.value, "loops").places(program))

    def successor(self, before: Program, after: Program) -> "Knob | None":
        """Itself, or if an edit has replaced it by the count of a new loop, that."""
        if self.places(after):
            return self
        new = [Knob(value, "loops") for value in number_values(after) - number_values(before) if value > 2]
        return next((knob for knob in new if knob.counts_a_loop(after)), None)

    def turned(self, program: Program, value: int) -> Program:
        changes = []
        for node in self.places(program):
            old = int(float(node.text))
            new = old // self.value * value if old % self.value == 0 else old - self.value + value
            changes.append(replace(node, f"{new}.0" if node.kind == "Float" else str(new)))
        return program.with_source(splice(program.source, changes))


def _numbers(program: Program) -> list[tuple[Node, int]]:
    found = []
    for node in program.tree.find("Integer", "Float"):
        argument = node.enclosing("Arg")
        named = argument.get("keyword") if argument else None
        if node.text.replace("_", "").isdecimal() or node.kind == "Float" and 50 <= float(node.text) < 1e10:
            line = node.source[slice(*node.lines)]
            if (
                not (named and named.value in NOT_SIZES)
                and "# reduce: keep" not in line
                and float(node.text).is_integer()
            ):
                found.append((node, int(float(node.text))))
    return [(node, value) for node, value in found if value > 0]


def number_values(program: Program) -> set[int]:
    return {value for _, value in _numbers(program)}


def knobs(program: Program, dimensions: Collection[int] = ()) -> list[Knob]:
    """Likely drivers first: the counts of Python loops and the culprit's `dimensions`, then large numbers."""
    found = []
    for value in Counter(value for _, value in _numbers(program)):
        if value >= SMALLEST_KNOB:
            variants = {
                tuple(knob.places(program)): knob
                for knob in (Knob(value, "related"), Knob(value), Knob(value, "loops"))
            }
            found += sorted((knob for places, knob in variants.items() if places), key=lambda knob: knob.reach)
    return sorted(
        found,
        key=lambda knob: (
            not knob.counts_a_loop(program) and knob.value not in dimensions,
            -knob.value * (100 if knob.counts_a_loop(program) else 1),
        ),
    )


def shrink_numbers(program: Program, evidence: Evidence, spared: Knob | None = None) -> Iterator[Edit]:
    """Make a size 1, or else 2 or a round tenth of itself."""
    untouchable = set(spared.places(program)) if spared else set()
    for number in program.tree.find("Float"):
        if number not in untouchable and len(number.text) > 3:
            yield Edit.of("number", 0.8, replace(number, "1.0"))
    for value in number_values(program):
        places = [node for node in Knob(value).places(program) if node not in untouchable]
        for smaller in {1, 2 if value < 100 else int(float(f"{value / 10:.0e}"))}:
            if places and 0 < smaller < value and not (spared and smaller == spared.value):
                changes = (replace(node, f"{smaller}.0" if node.kind == "Float" else str(smaller)) for node in places)
                yield Edit.of("number", 0.5 if smaller > 1 else 0.4, *changes)
