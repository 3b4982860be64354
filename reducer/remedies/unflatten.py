"""jax rebuilds a pytree whenever it leaves a jitted function. If that runs the constructor, it computes every time."""

import ast
from collections.abc import Iterator

from reducer.program.edit import Change
from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File, Function
from reducer.remedies.soundness.code import Code
from reducer.remedies.soundness.reach import DERIVATIVES, callees, definitions, returned

# These make new leaves from old ones, after which the constructor would have computed something else.
CHANGE_LEAVES = (*DERIVATIVES, "map", "map_with_path", "unflatten", "apply_updates", "ravel_pytree", "tree_at")


def store_the_leaves(case: Case) -> Iterator[Patch]:
    """What the constructor computes becomes a leaf too."""
    code = case.code
    for file, call in case.calls_at(case.finding.place):
        unflatten = code.scope_of(call)
        if isinstance(unflatten, Function) and (registered := _registered(code, unflatten)):
            yield from _rewritten(code, file, *registered, unflatten)
            return


def _registered(code: Code, unflatten: Function) -> tuple[ast.ClassDef, Function] | None:
    """The class that it rebuilds, and the function that flattens that."""
    if isinstance(owner := code.parent(unflatten), ast.ClassDef):
        for member in owner.body:
            if isinstance(member, ast.FunctionDef) and member.name == "tree_flatten":
                return owner, member
    for call in (call for file in code.files for call in file.calls("jax.tree_util.register_pytree_node")):
        if len(call.args) == 3 and unflatten in callees(code, call.args[2]):
            classes = [each for each in code.bindings[code.variable(call.args[0])] if isinstance(each, ast.ClassDef)]
            flatten = next(iter(definitions(code, call.args[1])), call.args[1])
            return (classes[0], flatten) if classes and isinstance(flatten, Function) else None
    return None


def _rewritten(code: Code, file: File, owner: ast.ClassDef, flatten: Function, unflatten: Function) -> Iterator[Patch]:
    match returned(code, flatten):
        case [ast.Tuple(elts=[ast.Tuple() | ast.List() as children, static])] if code.file_of(flatten) is file:
            leaves, fixed = _attributes(children.elts), _attributes(getattr(static, "elts", [static]))
        case _:
            return
    stored = [node for node in ast.walk(owner) if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)]
    computed = [*dict.fromkeys(node.attr for node in stored if code.is_being_made(node.value))]
    computed = [name for name in computed if name not in leaves + fixed]
    *receiver, data, given = (each.arg for each in unflatten.args.args)
    new, original = file.fresh("new"), flatten.args.args[0].arg
    body = [f"{new} = object.__new__({receiver[0] if receiver else owner.name})"]
    body += _unpacking(new, leaves + computed, given, is_a_sequence=True)
    body += [*_unpacking(new, fixed, data, isinstance(static, ast.Tuple | ast.List)), f"return {new}"]
    changes = _with_body(file, unflatten, body)
    if computed:
        items = [*map(file.text_of, children.elts), *(f"{original}.{name}" for name in computed)]
        changes.append(file.replace(children, f"({', '.join(items)})" if items[1:] else f"({items[0]},)"))
    advice = "unflatten without running the constructor"
    yield Patch(advice, file, changes, _objection(code, leaves + computed))


def _attributes(values: list[ast.expr]) -> list[str]:
    """Empty for a value that is no attribute."""
    return [value.attr if isinstance(value, ast.Attribute) else "" for value in values]


def _unpacking(owner: str, names: list[str], value: str, is_a_sequence: bool) -> list[str]:
    targets = ", ".join(f"{owner}.{name}" if name else "_" for name in names)
    if is_a_sequence and len(names) == 1:
        targets = f"({targets},)"
    return [f"{targets} = {value}"] if any(names) else []


def _with_body(file: File, function: Function, body: list[str]) -> list[Change]:
    if isinstance(function, ast.Lambda):
        name, parameters = file.fresh("unflatten"), ast.unparse(function.args)
        definition = "\n    ".join([f"def {name}({parameters}):", *body])
        return [file.define(function, f"{definition}\n"), file.replace(function, name)]
    first = function.body[1] if ast.get_docstring(function) else function.body[0]
    return [Change(file.start(first), file.end(function.body[-1]), f"\n{file.indent(first)}".join(body))]


def _objection(code: Code, names: list[str]) -> str:
    for node in (node for file in code.files for node in file.nodes):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and node.attr in names:
            if not code.is_being_made(node.value):
                return f"{code.cite(node)} changes a leaf, and what was computed from it would stay"
        elif (name := code.library(node)).endswith(CHANGE_LEAVES) and not name.startswith("builtins."):
            return f"{code.cite(node)} may make new leaves, and what was computed from the old ones would not follow"
    return ""
