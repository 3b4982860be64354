"""Turning classes into functions."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass

from reducer.program.edit import Change, Edit, block_with, delete, drop, insert_before, replace, rewrite, text_with
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.program.scopes import fresh_name
from reducer.program.syntax import Node, starting_in


@dataclass(frozen=True)
class _Without:
    """A set difference that copies nothing."""

    names: Container[str]
    free: Container[str]

    def __contains__(self, name: object) -> bool:
        return name in self.names and name not in self.free


def _by_class(nodes: list[Node], role: str, evidence: Evidence) -> dict[Node, list[Node]]:
    """For each class, those of the nodes whose child in this role is an instance of it."""
    named: dict[str, list[Node]] = defaultdict(list)
    for cls in evidence.program.tree.find("ClassDef"):
        named[cls.name].append(cls)
    found: dict[Node, list[Node]] = defaultdict(list)
    for node in nodes:
        if node[role].kind == "Name" and node[role].value == "self":
            classes = [outer for outer in node.ancestors() if outer.kind == "ClassDef"]
        else:
            classes = [cls for name in {value.name for value in evidence.values(node[role])} for cls in named[name]]
        for cls in classes:
            found[cls].append(node)
    return found


def _is_property(method: Node) -> bool:
    return any(decorator.text.endswith("property") for decorator in method.all("decorators"))


def dissolve_singletons(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """A class with one instance becomes functions, and its attributes global variables."""
    tree = program.tree
    attributes, calls = (
        _by_class(tree.find("Attribute"), "value", evidence),
        _by_class(tree.find("Call"), "func", evidence),
    )
    spelled = Counter(name.value for name in tree.find("Name"))
    for cls in tree.module.all("body"):
        variable = cls["name"].variable if cls.kind == "ClassDef" else None
        if (
            not variable
            or cls.all("bases")
            or [use.role for use in variable.uses] != ["func"]
            or evidence.times_evaluated(variable.uses[0]) != 1
        ):
            continue
        methods = {member.name: member for member in cls.all("body") if member.kind == "FunctionDef"}
        if (
            "__init__" not in methods
            or len(methods) < len(cls.all("body"))
            or not all(m.get("params") for m in methods.values())
        ):
            continue
        accesses, names = attributes[cls], dict[str, str]()
        defined = Counter(definition.name for definition in cls.find("FunctionDef", "ClassDef"))
        # A name that the program has only as that of one of these methods is free.
        taken = _Without(spelled, {name for name, count in defined.items() if spelled[name] == count})
        chosen: set[str] = set()
        for member in dict.fromkeys((*methods, *(node["attr"].value for node in accesses))):
            names[member] = fresh_name(member.strip("_"), taken, chosen)
            chosen.add(names[member])
        changes: list[Change] = []
        for node in accesses:
            member = node["attr"].value
            changes.append(replace(node, names[member] + "()" * (member in methods and _is_property(methods[member]))))
        if "__call__" in methods:
            changes += [replace(call["func"], names["__call__"]) for call in calls[cls]]
        for name, method in methods.items():
            changes += [replace(method["name"], names[name]), drop(method["params"])]
            changes += map(delete, method.all("decorators")) if _is_property(method) else ()
            stored = dict.fromkeys(
                names[node["attr"].value] for node in starting_in(accesses, method.start, method.end) if node.binds
            )
            changes.append(insert_before(method["body"], "".join(f"global {name}\n" for name in stored)))
        construction = variable.uses[0].parent
        initialise = text_with(construction, [*changes, replace(variable.uses[0], names["__init__"])])
        rewritten = (cls.lines, (construction.start, construction.end))
        outside = [c for c in changes if not any(start <= c.start < end >= c.end for start, end in rewritten)]
        outside += [insert_before(construction.statement, initialise), replace(construction, "None")]
        yield Edit.of("dissolve", 0.8, rewrite(cls, block_with(cls.all("body"), changes)), *outside, opens=True)


def methods_to_functions(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """`x.method(y)` becomes `method(x, y)`, which can then be inlined."""
    tree = program.tree
    calls, accesses = _by_class(tree.find("Call"), "func", evidence), defaultdict(list)
    for cls, nodes in _by_class(tree.find("Attribute"), "value", evidence).items():
        for node in nodes:
            accesses[cls, node["attr"].value].append(node)
    for method in tree.find("FunctionDef"):
        cls = method.parent
        if cls.kind != "ClassDef" or method.all("decorators") and not _is_property(method):
            continue
        if method.name == "__call__":
            uses = [(call, call["func"]) for call in calls[cls]]
        else:
            uses = [
                (node.parent if node.role == "func" and not _is_property(method) else node, node["value"])
                for node in accesses[cls, method.name]
            ]
        if not uses or any(method.contains(use) for use, _ in uses):
            continue
        name = fresh_name(method.name.strip("_"), _Without(tree.names, {method.name}), cls.scope)
        moved = block_with([method], [replace(method["name"], name), *map(delete, method.all("decorators"))])
        changes = [insert_before(cls, moved), delete(method)]
        for use, receiver in uses:
            if use.kind == "Call" and use["func"].contains(receiver):
                changes.append(Change(use.start, use["func"].outer[1] + 1, f"{name}({receiver.text}, "))
            else:
                changes.append(
                    replace(
                        use, f"{name}({receiver.text})" if _is_property(method) else f"partial({name}, {receiver.text})"
                    )
                )
        yield Edit.of("method", 0.8, *changes, opens=True)
