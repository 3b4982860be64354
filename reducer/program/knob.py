"""The knob is one variable, set on a line of its own, so that what is derived from it stays an expression."""

import re
from collections.abc import Iterable
from dataclasses import replace as replace_fields

from reducer.program.edit import Change, replace, splice
from reducer.program.program import Program
from reducer.program.scopes import fresh_name
from reducer.program.syntax import Node


def setting(program: Program) -> re.Match[str] | None:
    """Its line, with the value as group 1."""
    return re.search(rf"^{program.knob} = (\d+)\n", program.source, re.MULTILINE) if program.knob else None


def value_of(program: Program) -> int:
    """0 if the program has none."""
    return int(found[1]) if (found := setting(program)) else 0


def turned(program: Program, value: int) -> Program:
    found = setting(program)
    assert found is not None
    return program.with_source(splice(program.source, [Change(*found.span(1), str(value))]))


def is_read(program: Program) -> bool:
    """By the text alone, which is quick."""
    return len(re.findall(rf"(?<![\w.]){program.knob}\b", program.source)) > 1


def uses(program: Program) -> list[Node]:
    variable = program.tree.module.scope.variables.get(program.knob)
    return variable.uses if variable else []


def introduced(program: Program, value: int, places: Iterable[tuple[Node, int]]) -> Program:
    """Each place comes with the number that it gives: the value, a multiple of it, or a neighbour."""
    name, changes = fresh_name("n", program.tree.names), []
    for node, number in places:
        text = spelled(name, *((number // value, 0) if number % value == 0 else (1, number - value)))
        changes.append(replace(node, f"float({text})" if node.kind == "Float" else text))
    top = max((found.end() for found in re.finditer(r"^from __future__ .*\n", program.source, re.MULTILINE)), default=0)
    source = splice(program.source, [Change(top, top, f"{name} = {value}\n"), *changes])
    return replace_fields(program, source=source, knob=name)


def fixed(program: Program) -> Program:
    """The same program with its knob written out as the number that it is."""
    found = setting(program)
    if found is None:
        return program
    changes = [Change(*found.span(), ""), *(replace(use, found[1]) for use in uses(program))]
    return replace_fields(program, source=splice(program.source, changes), knob="")


def spelled(name: str, factor: int, offset: int) -> str:
    multiple = name if factor == 1 else f"{factor} * {name}"
    return f"{multiple} {'+' if offset > 0 else '-'} {abs(offset)}" if offset else multiple
