"""Working out what can be worked out from the text alone."""

import keyword
import math
from collections.abc import Iterator

from reducer.program.edit import Change, Edit, drop, replace
from reducer.program.evidence import Evidence
from reducer.program.precedence import atom, fitted
from reducer.program.program import Program
from reducer.program.syntax import Node

ARITHMETIC = ("BinaryOperation", "UnaryOperation", "Comparison", "Integer", "Float")
TAKE_SHAPES = tuple(f"{module}.{name}" for module in ("numpy", "jax.numpy") for name in ("ones", "zeros", "full"))


def fold(program: Program, evidence: Evidence) -> Iterator[Edit]:
    constant, folded_until = set[Node](), 0
    for node in reversed(program.tree.nodes):
        if node.kind in ARITHMETIC and constant.issuperset(node.children):
            constant.add(node)
    for node in program.tree.expressions:
        if node.start < folded_until:
            continue
        number = _arithmetic(node) if node in constant else None
        if number:
            folded_until = node.end
        if text := number or _projection(node) or _plain_lookup(node) or _needless_wrapper(node):
            yield Edit.of("fold", 0.97, replace(node, text))
    for starred in program.tree.find("Arg", "StarredElement"):
        display = starred["value"]
        is_unpacked = starred.kind == "StarredElement" or starred.value == "*"
        if is_unpacked and display.kind in ("Tuple", "List") and display.children:
            items = program.source[display.children[0].outer[0] : display.children[-1].outer[1]]
            yield Edit.of("fold", 0.97, Change(starred.start, display.outer[1], items))


def spell_out_keywords(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """`f(**{"a": 1})` and `f(**dict(a=1))` become `f(a=1)`, whose options can then be dropped one by one."""
    for argument in program.tree.find("Arg"):
        if argument.value == "**" and (options := _options(argument["value"])) is not None:
            text = ", ".join(f"{name}={value.source[slice(*value.outer)]}" for name, value in options.items())
            yield Edit.of("fold", 0.97, Change(argument.start, argument.end, text) if text else drop(argument))


def _options(mapping: Node) -> dict[str, Node] | None:
    if mapping.callee == "dict":
        return mapping.keywords if len(mapping.keywords) == len(mapping.all("args")) else None
    names = [_name_in(item.get("key")) for item in mapping.children]
    if mapping.kind != "Dict" or not all(names):
        return None
    return {name: item["value"] for name, item in zip(names, mapping.children, strict=True)}


def _name_in(string: Node | None) -> str:
    """Empty unless it is a string that could be written as a name."""
    name = string.text[1:-1] if string and string.kind == "SimpleString" else ""
    return name if name.isidentifier() and not keyword.iskeyword(name) else ""


def _plain_lookup(node: Node) -> str | None:
    """`getattr(x, "a")` and `globals()["f"]`."""
    if node.callee == "getattr" and len(node.all("args")) == len(node.positional) == 2:
        holder, name = node.positional[0], _name_in(node.positional[1])
        return f"{atom(holder.text)}.{name}" if name else None
    if node.kind == "Subscript" and node["value"].callee == "globals":
        variable = node.scope.lookup(_name_in(node["slice"]))
        return variable.name if variable and variable.scope.parent is None else None
    return None


def _arithmetic(node: Node) -> str | None:
    if node.kind not in ("BinaryOperation", "Comparison"):
        return None
    powers = [part["right"].text for part in node.walk() if part.value in ("Power", "LeftShift")]
    if not all(power.isdecimal() and int(power) < 64 for power in powers):
        return None
    try:
        value = eval(node.text, {"__builtins__": {}})  # numbers and operators only
        return (f"{value:.6}" if isinstance(value, float) else repr(value)) if math.isfinite(value) else None
    except (ArithmeticError, TypeError, ValueError):
        return None


def _projection(node: Node) -> str | None:
    """`(a, b)[0]`, `{"k": a}["k"]` and `Record(k=a).k`."""
    if node.kind == "Attribute" and node["value"].kind == "Call":
        record = node["value"]["func"].variable
        field = node["value"].keywords.get(node["attr"].value)
        is_own_class = record and record.definition and record.definition.kind == "ClassDef"
        return field.text if field and (is_own_class or node["value"].callee == "types.SimpleNamespace") else None
    if node.kind != "Subscript" or len(node.all("slice")) != 1:
        return None
    display, key = node["value"], node["slice"].text
    if any(item.kind.startswith("Starred") for item in display.children):
        return None
    if display.kind in ("Tuple", "List") and key.isdecimal() and int(key) < len(display.children):
        return display.children[int(key)].text
    items = display.children if display.kind == "Dict" else []
    return next((item["value"].text for item in items if item["key"].text.strip("'\"") == key.strip("'\"")), None)


def _needless_wrapper(node: Node) -> str | None:
    if node.parens and node.kind not in ("Tuple", "GeneratorExp") and fitted(node.text, node) == node.text:
        return node.text
    if node.callee == "functools.partial" and len(node.all("args")) == 1:
        return node["args"].text
    if node.kind == "IfExp" and node["test"].kind == "Constant":
        return node["body" if node["test"].value == "True" else "orelse"].text
    is_shape = node.parent.kind == "Arg" and node.parent.parent.callee in TAKE_SHAPES
    if node.kind == "Tuple" and len(node.children) == 1 and is_shape:
        return node.children[0].text
    if node.kind == "Lambda" and node["body"].kind == "Call" and node["body"]["func"].kind in ("Name", "Attribute"):
        call, parameters = node["body"], [child.text for child in node.children if child.role != "body"]
        if [arg.text for arg in call.all("args")] == parameters and (call.callee or call["func"].kind == "Name"):
            return call["func"].text if call["func"].text not in parameters else None
    return None
