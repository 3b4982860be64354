"""Round numbers in place of the user's: one with several digits may be somebody's secret."""

import ast
import math
from collections import defaultdict
from collections.abc import Iterator
from decimal import ROUND_DOWN, ROUND_UP, Context, Decimal

from reducer.program import knob
from reducer.program.edit import Edit, replace
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.program.syntax import NUMBERS, Node
from reducer.program.values import Value
from reducer.program.vocabulary import PLAIN_DIGITS, SIZE_DIGITS, has_digits, is_plain


def to_one_digit(program: Program) -> Iterator[Edit]:
    for number, nodes in _constants(program):
        if isinstance(number, int) and (number < 100 or number.bit_count() == 1):
            continue
        rounded = _neighbours(number, 1)[0]
        if rounded == 1 and isinstance(number, float):
            rounded = round(number, 1)  # XLA would fold a factor of 1 away
        if rounded != number:
            yield _edit(nodes, rounded)


def to_two_digits(program: Program, evidence: Evidence, is_nearest: bool) -> Iterator[Edit]:
    """For those that the leak check would list. Near a threshold, only the farther neighbour may keep the bug."""
    telling = [(number, nodes) for number, nodes in _constants(program) if not is_plain(number)]
    sizes = sizes_in(program, evidence) if telling else frozenset()
    for number, nodes in telling:
        if not (isinstance(number, int) and number in sizes and has_digits(number, SIZE_DIGITS)):
            yield _edit(nodes, _neighbours(number, PLAIN_DIGITS)[0 if is_nearest else 1])


def sizes_in(program: Program, evidence: Evidence) -> frozenset[int]:
    """The dimensions of the arrays that were seen, and the bounds of ranges and slices."""
    bounds = (
        ast.literal_eval(node.text)
        for node in program.tree.find("Integer")
        if node.parent.kind == "Slice" or node.parent.parent.callee == "range"
    )
    values = (value for node in program.tree.expressions for value in evidence.values(node))
    return frozenset(bounds).union(*map(_dimensions, values))


def _dimensions(value: Value) -> set[int]:
    return {*map(int, value.shape), int(value.length)}.union(*map(_dimensions, value.parts))


def _constants(program: Program) -> list[tuple[complex, list[Node]]]:
    """Equal numbers stay equal, so each comes with all of its places."""
    setting = knob.setting(program)
    groups: dict[tuple[str, complex], list[Node]] = defaultdict(list)
    for node in program.tree.find(*NUMBERS):
        if not (setting and node.start == setting.start(1)):
            groups[node.kind, ast.literal_eval(node.text)].append(node)
    return [(number, nodes) for (_, number), nodes in groups.items() if abs(number) != math.inf]


def _neighbours(number: complex, digits: int) -> list[complex]:
    """The two numbers of its type that have so many significant digits and lie around it, the nearer first."""
    exact = Decimal(str(abs(number)))
    both = (Context(digits, rounding).plus(exact) for rounding in (ROUND_DOWN, ROUND_UP))
    ordered = sorted(both, key=lambda rounded: abs(rounded - exact))
    if isinstance(number, int):
        return [int(rounded) for rounded in ordered]
    return [float(rounded) if isinstance(number, float) else complex(0, float(rounded)) for rounded in ordered]


def _edit(nodes: list[Node], rounded: complex) -> Edit:
    return Edit.of("round", 0.8, *(replace(node, repr(rounded)) for node in nodes))
