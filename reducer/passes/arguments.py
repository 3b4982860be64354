"""Shortening lists: arguments, elements, decorators and the dimensions of shapes."""

from collections import defaultdict
from collections.abc import Iterator

from reducer.program.edit import Change, Edit, delete, drop, replace
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.program.syntax import Node

LONG_LIST = 6


def drop_items(program: Program, evidence: Evidence) -> Iterator[Edit]:
    for call in program.tree.find("Call"):
        own_function = call["func"].variable and not call.callee
        for arg in call.all("args"):
            optional = arg.get("keyword") or arg.value
            is_method = call["func"].kind == "Attribute" and not call.callee
            last = arg.sibling(1) is None and (is_method or arg is not call["args"])
            if (optional or last and not own_function) and not evidence.holds_culprit(arg):
                yield Edit.of("keyword" if optional else "argument", 0.5 if optional else 0.15, drop(arg))
    lookups = [node for node in program.tree.find("Subscript") if evidence.times_evaluated(node)]
    read = {node["slice"].text[1:-1] for node in lookups if node["slice"].kind == "SimpleString"}
    for display in program.tree.find("List", "Set", "Dict", "Tuple", "Subscript"):
        items = display.all("slice" if display.kind == "Subscript" else "elements")
        if len(items) < 2 or display.binds:
            continue
        if len(items) >= LONG_LIST:
            for half in (items[: len(items) // 2], items[len(items) // 2 :]):
                yield Edit.of("elements", 0.4, *map(drop, half))
        odds = 0.15 if display.kind in ("Tuple", "Subscript") else 0.5
        for item in items:
            if not evidence.holds_culprit(item) and not (item.kind == "DictElement" and item["key"].text[1:-1] in read):
                yield Edit.of(f"{display.kind.lower()} element", odds, drop(item))
    for condition in program.tree.find("CompIf"):
        yield Edit.of("condition", 0.5, Change(condition.start, condition.end, ""))


def drop_decorators(program: Program, evidence: Evidence) -> Iterator[Edit]:
    for decorator in program.tree.find("Decorator"):
        yield Edit.of("decorator", 0.2 if decorator.parent.kind == "ClassDef" else 0.5, delete(decorator))


def drop_dimensions(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Lower the rank of every shape that has a dimension of some length, since such dimensions must agree."""
    by_length: dict[str, list[Node]] = defaultdict(list)
    for shape in program.tree.find("Tuple", "Call"):
        items = shape.all("elements") or (shape.all("args") if shape.callee.startswith("numpy.random.rand") else [])
        if len(items) > 1 and all(item.text.isdecimal() for item in items):
            for length, item in {item.text: item for item in items}.items():
                by_length[length].append(item)
    for items in by_length.values():
        yield Edit.of("rank", 0.3, *map(_without, items))


def _without(item: Node) -> Change:
    other = item.sibling(1) or item.sibling(-1)
    is_pair = item.role == "elements" and len(item.parent.children) == 2
    return replace(item.parent, other.text) if other and is_pair else drop(item)
