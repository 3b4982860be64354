"""Turning classes into functions."""

from collections.abc import Iterator

from reducer.program.edit import Change, Edit, block_with, delete, drop, insert_before, replace, rewrite, text_with
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.program.scopes import fresh_name
from reducer.program.syntax import Node


def _is_instance(node: Node, cls: Node, evidence: Evidence) -> bool:
    if node.text == "self":
        return cls.contains(node)
    return any(value.name == cls.name for value in evidence.values(node))


def _is_property(method: Node) -> bool:
    return any(decorator.text.endswith("property") for decorator in method.all("decorators"))


def dissolve_singletons(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """A class with one instance becomes functions, and its attributes global variables."""
    tree = program.tree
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
        accesses = [node for node in tree.find("Attribute") if _is_instance(node["value"], cls, evidence)]
        names: dict[str, str] = {}
        for member in (*methods, *(node["attr"].value for node in accesses)):
            if member not in names:
                variables = {
                    name.value
                    for name in tree.find("Name")
                    if not cls.contains(name) or name.role != "name" or name.parent.kind == "Param"
                }
                names[member] = fresh_name(member.strip("_"), variables, names.values())
        changes: list[Change] = []
        for node in accesses:
            member = node["attr"].value
            changes.append(replace(node, names[member] + "()" * (member in methods and _is_property(methods[member]))))
        if "__call__" in methods:
            called = [call["func"] for call in tree.find("Call") if _is_instance(call["func"], cls, evidence)]
            changes += [replace(node, names["__call__"]) for node in called]
        for name, method in methods.items():
            changes += [replace(method["name"], names[name]), drop(method["params"])]
            changes += map(delete, method.all("decorators")) if _is_property(method) else ()
            stored = dict.fromkeys(
                names[node["attr"].value] for node in accesses if node.binds and method.contains(node)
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
    for method in tree.find("FunctionDef"):
        cls = method.parent
        if cls.kind != "ClassDef" or method.all("decorators") and not _is_property(method):
            continue
        if method.name == "__call__":
            uses = [(call, call["func"]) for call in tree.find("Call") if _is_instance(call["func"], cls, evidence)]
        else:
            found = [
                n
                for n in tree.find("Attribute")
                if n["attr"].value == method.name and _is_instance(n["value"], cls, evidence)
            ]
            uses = [
                (node.parent if node.role == "func" and not _is_property(method) else node, node["value"])
                for node in found
            ]
        if not uses or any(method.contains(use) for use, _ in uses):
            continue
        name = fresh_name(method.name.strip("_"), tree.names - {method.name}, cls.scope)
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
