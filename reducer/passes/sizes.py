"""The numbers of a program that are sizes: dimensions, trip counts and ranks."""

import re
from collections import defaultdict
from collections.abc import Iterator

from reducer.program.edit import Edit, replace
from reducer.program.evidence import Evidence
from reducer.program.program import KEEP, Program
from reducer.program.syntax import Node

NOT_SIZES = ("axis", "axes", "argnums", "static_argnums", "donate_argnums", "in_axes", "out_axes", "seed")


def numbers(program: Program) -> list[tuple[Node, int]]:
    found, tree = [], program.tree
    kept_lines = {tree.line_of(mark.start()) for mark in re.finditer(KEEP, program.source)}
    for node in tree.find("Integer", "Float"):
        argument = node.enclosing("Arg")
        named = argument.get("keyword") if argument else None
        if named and named.value in NOT_SIZES or tree.line_of(node.start) in kept_lines:
            continue
        may_be_size = node.text.replace("_", "").isdecimal() or node.kind == "Float" and 50 <= float(node.text) < 1e10
        if may_be_size and float(node.text).is_integer():
            found.append((node, int(float(node.text))))
    return [(node, value) for node, value in found if value > 0]


def shrink_numbers(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Make a size 1, or else 2 or a round tenth of itself. Equal numbers move together, since dimensions must agree."""
    for number in program.tree.find("Float"):
        if len(number.text) > 3:
            yield Edit.of("number", 0.8, replace(number, "1.0"))
    by_value: dict[int, list[Node]] = defaultdict(list)
    for node, value in numbers(program):
        if node.statement.get("targets") is None or node.statement["targets"].text != program.knob:
            by_value[value].append(node)
    for value, places in by_value.items():
        for smaller in {1, 2 if value < 100 else int(float(f"{value / 10:.0e}"))}:
            if smaller < value:
                changes = (replace(node, f"{smaller}.0" if node.kind == "Float" else str(smaller)) for node in places)
                yield Edit.of("number", 0.5 if smaller > 1 else 0.4, *changes)
