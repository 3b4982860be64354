"""Edits that take one ingredient out of a repro and leave what is under it. The search would never offer them."""

from collections.abc import Iterator

from reducer.program.edit import Edit, delete, drop, replace
from reducer.program.evidence import Evidence
from reducer.program.flow import is_transformation
from reducer.program.program import Program


def without_transformations(program: Program, evidence: Evidence) -> Iterator[Edit]:
    for node in program.tree.expressions:
        if node.kind == "Call" and node.positional and is_transformation(node["func"]):
            yield Edit.of("transformation", 1.0, replace(node, node.positional[0].text))
        elif node.parent.kind == "Decorator":
            yield Edit.of("transformation", 1.0, delete(node.parent))


def without_options(program: Program) -> Iterator[tuple[str, Edit]]:
    for call in program.tree.find("Call"):
        for name, value in call.keywords.items() if call.callee.startswith(("jax.", "functools.partial")) else ():
            yield f"{name}=", Edit.of("option", 1.0, drop(value.parent))


def without_reading(program: Program, evidence: Evidence) -> Iterator[tuple[str, Edit]]:
    """Reading an attribute, such as `.T` or `.sharding`, may be all that it takes."""
    for node in program.tree.find("Attribute"):
        if node.is_expression and node.role != "func" and not node.qualified:
            value = evidence.value(node)
            known = value.spelled(program.x64) if value and not value.homes else None
            yield f".{node['attr'].value}", Edit.of("attribute", 1.0, replace(node, known or node["value"].text))
