"""Classes and objects that only hold names become plain functions and variables."""

from collections.abc import Iterator

from reducer.program.edit import Change, Edit, block_with, delete, drop, replace, rewrite
from reducer.program.evidence import Evidence
from reducer.program.program import Program, Tree
from reducer.program.scopes import Variable, fresh_name
from reducer.program.syntax import Node

METHOD_KINDS = ("staticmethod", "classmethod")


def dissolve_stateless_classes(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """A class of constants and methods, whose instances hold nothing, gives its members to the code around it."""
    for cls in program.tree.find("ClassDef"):
        members, variable = _members(cls), cls["name"].variable
        if not members or not variable or cls.all("bases") or cls.parent.kind == "ClassDef":
            continue
        receivers = [parameter for member in members.values() if (parameter := _receiver(member))]
        holders = [use for receiver in receivers for use in _uses(receiver["name"])]
        assignments = []
        for use in variable.uses:
            holder = use.parent if use.role == "func" and not use.parent.all("args") else use
            if holder.plays("value", "Assign") and (instance := _sole_target(holder.parent)):
                assignments.append(holder.parent)
                holders += instance.uses
            else:
                holders.append(holder)
        reads = dict(map(_member_read, holders))
        if not reads or not set(reads.values()) <= members.keys():
            continue
        names = _free_names(list(members), program.tree)
        changes = [replace(read, names[member]) for read, member in reads.items()]
        changes += [*map(delete, assignments), *map(drop, receivers)]
        for name, member in members.items():
            defined = _defined_by(member)
            changes += [replace(node, names[name]) for node in (defined, *_uses(defined))]
            changes += map(delete, member.all("decorators"))
        changes += [delete(statement) for statement in cls.all("body") if statement not in members.values()]
        outside = [change for change in changes if not cls.lines[0] <= change.start < cls.lines[1]]
        yield Edit.of("namespace", 0.9, rewrite(cls, block_with(cls.all("body"), changes)), *outside, opens=True)


def _members(cls: Node) -> dict[str, Node]:
    """By name. Empty if the class has anything but constants and plain methods."""
    members = {}
    for statement in cls.all("body"):
        is_method = statement.kind == "FunctionDef"
        if statement.kind in ("Pass", "Expr") or is_method and _is_empty_constructor(statement):
            continue
        is_plain_method = is_method and all(d["decorator"].text in METHOD_KINDS for d in statement.all("decorators"))
        is_constant = statement.kind in ("Assign", "AnnAssign") and statement.get("value")
        if not (is_plain_method or is_constant) or _defined_by(statement).kind != "Name":
            return {}
        members[_defined_by(statement).value] = statement
    return {} if "__init__" in members else members


def _is_empty_constructor(method: Node) -> bool:
    return method.name == "__init__" and method["body"].kind == "Pass"


def _defined_by(member: Node) -> Node:
    return member.get("name") or member.get("target") or member["targets"]


def _receiver(member: Node) -> Node | None:
    """A method's `self` or `cls`."""
    is_static = any(decorator["decorator"].text == "staticmethod" for decorator in member.all("decorators"))
    return None if is_static else member.get("params")


def _member_read(holder: Node) -> tuple[Node, str]:
    """The expression that reads a member of a class or an instance, and that member's name. Empty for another use."""
    if holder.plays("value", "Attribute") and not holder.parent.binds:
        return holder.parent, holder.parent["attr"].value
    is_the_class = holder.variable and holder.variable.bindings[0].parent.kind == "ClassDef"
    is_passed_on = holder.role == "func" or holder.parent.kind == "Arg"
    return holder, "__call__" if is_passed_on and not is_the_class else ""


def attributes_to_variables(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """`config = SimpleNamespace(depth=3)` becomes `depth = 3`. So does a blank object that is given attributes."""
    for statement in program.tree.find("Assign"):
        variable, made = _sole_target(statement), statement["value"]
        is_namespace = made.callee == "types.SimpleNamespace" and len(made.keywords) == len(made.all("args"))
        if not variable or not (is_namespace or made.callee == "object.__new__"):
            continue
        if not variable.uses or not all(use.plays("value", "Attribute") for use in variable.uses):
            continue
        accesses = [use.parent for use in variable.uses]
        stores = [access for access in accesses if access.binds]
        fields = list(dict.fromkeys([*made.keywords, *(store["attr"].value for store in stores)]))
        # In another function, the store would make a local variable.
        is_stored_in_place = all(store.scope is statement.scope for store in stores)
        if is_stored_in_place and all(access["attr"].value in fields for access in accesses):
            names = _free_names(fields, program.tree)
            code = "\n".join(f"{names[key]} = {made.source[slice(*v.outer)]}" for key, v in made.keywords.items())
            changes = [Change(access.start, access.end, names[access["attr"].value]) for access in accesses]
            yield Edit.of("namespace", 0.9, rewrite(statement, code), *changes, opens=True)


def _sole_target(assignment: Node) -> Variable | None:
    """The variable that it sets, if nothing else does."""
    variable = assignment["targets"].variable if len(assignment.all("targets")) == 1 else None
    return variable if variable and len(variable.bindings) == 1 and variable.scope.node.kind != "ClassDef" else None


def _uses(name: Node) -> list[Node]:
    return name.variable.uses if name.variable else []


def _free_names(members: list[str], tree: Tree) -> dict[str, str]:
    taken = {name.value for name in tree.find("Name") if name.scope.node.kind != "ClassDef"}
    taken |= tree.module.scope.variables.keys()
    names: dict[str, str] = {}
    for member in members:
        stem = member.strip("_")
        names[member] = fresh_name(stem if stem.isidentifier() else "x", taken, names.values())
    return names
