"""Flattening records, dictionaries and tuples, wherever they are built and read."""

from collections import defaultdict
from collections.abc import Iterator

from reducer.program.edit import Change, Edit, delete, drop, insert_before, replace, text_with
from reducer.program.evidence import Evidence
from reducer.program.flow import MOST_NAMESAKES
from reducer.program.program import Program, Tree
from reducer.program.scopes import reached
from reducer.program.syntax import Node

# A longer one is a table, and no carry.
LONGEST_TUPLE = 32


def _records(tree: Tree) -> Iterator[tuple[Node, list[dict[str, Node]]]]:
    """Each class with fields, and for each call of it the expression that a field gets."""
    for record in tree.find("ClassDef"):
        fields = [member["target"].value for member in record.all("body") if member.kind == "AnnAssign"]
        variable = record["name"].variable
        if fields and variable and not any(m.name == "__init__" for m in record.all("body") if m.kind == "FunctionDef"):
            calls = [use.parent for use in variable.uses if use.role == "func"]
            if not any(arg.value for call in calls for arg in call.all("args")):
                yield record, [dict(zip(fields, call.positional, strict=False)) | call.keywords for call in calls]


def drop_unread_fields(program: Program, evidence: Evidence) -> Iterator[Edit]:
    read = {label.value for label in program.tree.find("Label") if label.role == "attr" and not label.parent.binds}
    for record, instances in _records(program.tree):
        for member in record.all("body"):
            if member.kind == "AnnAssign" and (field := member["target"].value) not in read:
                given = [instance[field].parent for instance in instances if field in instance]
                yield Edit.of("field", 0.85, delete(member), *map(drop, given))
    for record in program.tree.find("ClassDef"):
        stores: dict[str, list[Node]] = defaultdict(list)
        for statement in record.find("Assign"):
            stores[statement["targets"].text].append(statement)
        for member in record.all("body"):
            field = member["target"].text if member.kind == "AnnAssign" else ""
            if field not in read and (stored := stores.get(f"self.{field}")):
                yield Edit.of("field", 0.85, delete(member), *map(delete, stored))


def unwrap_fields(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Let one field stand for its whole record or dictionary."""
    tree = program.tree
    for record, instances in _records(tree):
        only = sum(member.kind == "AnnAssign" for member in record.all("body")) == 1
        for field in instances[0] if instances else ():
            if tree.members[field] <= MOST_NAMESAKES and all(field in instance for instance in instances):
                reads = [node for node in tree.attributes(field) if not node.qualified]
                builds = [(instance[field].parent.parent, instance[field]) for instance in instances]
                yield Edit.of("unwrap field", 0.85 if only else 0.2, *_unwrapped(builds, reads))
    by_key: dict[str, list[tuple[Node, Node]]] = defaultdict(list)
    for item in tree.find("DictElement"):
        if item["key"].kind == "SimpleString":
            by_key[item["key"].text[1:-1]].append((item.parent, item["value"]))
    lookups: dict[str, list[Node]] = defaultdict(list)
    for node in tree.find("Subscript"):
        if node["slice"].kind == "SimpleString":
            lookups[node["slice"].text[1:-1]].append(node)
    for key, builds in by_key.items():
        if reads := lookups[key]:
            only = all(len(display.children) == 1 for display, _ in builds)
            yield Edit.of("unwrap field", 0.85 if only else 0.25, *_unwrapped(builds, reads))


def _unwrapped(builds: list[tuple[Node, Node]], reads: list[Node]) -> list[Change]:
    """From the end back, so that the changes inside a record are at hand when it is written."""
    waiting = sorted(Change(read["value"].outer[1], read.end, "") for read in reads)
    changes: list[Change] = []
    for whole, part in sorted(builds, key=lambda build: (-build[0].start, build[0].end)):
        while waiting and waiting[-1].start >= whole.start:
            changes.append(waiting.pop())
        inside = []
        while changes and changes[-1].start < whole.end:
            inside.append(changes.pop())
        changes.append(replace(whole, text_with(part, inside)))
    return changes + waiting


def drop_tuple_positions(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Take one position out of all tuples of a type, such as a loop's carry, where they are built and unpacked."""
    groups: dict[frozenset[str], list[Node]] = defaultdict(list)
    for node in program.tree.find("Tuple", "Subscript"):
        whole = _tuple_behind(node)
        values = evidence.values(whole) if whole else []
        if whole and values and values[0].kind == "tuple" and 1 < values[0].length <= LONGEST_TUPLE:
            groups[evidence.signature(whole)].append(node)
    for members in groups.values():
        displays = [node for node in members if node.kind == "Tuple"]
        if len({len(node.children) for node in displays}) != 1 or all(node.binds for node in displays):
            continue
        for position in range(len(displays[0].children)):
            changes = [
                _without_position(node, position, len(displays[0].children), program, evidence) for node in members
            ]
            if all(changes):
                yield Edit.of("position", 0.45, *(change for found in changes for change in found))


def _tuple_behind(node: Node) -> Node | None:
    """The expression whose value a display, an unpacking or an index stands for."""
    if node.kind == "Subscript":
        return node["value"] if node["slice"].text.isdecimal() else None
    if node.find("StarredElement") or node.binds and node.parent.kind != "Assign":
        return None
    return node.parent["value"] if node.binds else node


def _without_position(node: Node, position: int, length: int, program: Program, evidence: Evidence) -> list[Change]:
    if node.kind == "Subscript":
        index = int(node["slice"].text)
        if index == position:
            value = evidence.value(node)
            text = value.spelled(program.x64, "ones") if value else None
            return [replace(node, text)] if text else []
        return [Change(node["value"].outer[1], node.end, "" if length == 2 else f"[{index - (index > position)}]")]
    item = node.children[position]
    changes = [replace(node, node.children[1 - position].text) if length == 2 else drop(item)]
    uses = reached(item) if node.binds and item.kind == "Name" else []
    if uses:
        value = evidence.value(uses[0])
        text = value.spelled(program.x64, "ones") if value else None
        if text is None or any(use.statement is node.statement for use in uses):
            return []
        changes.append(insert_before(node.statement, f"{item.value} = {text}"))
    return changes
