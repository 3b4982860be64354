"""A result that replaces an argument is written to a copy of it, unless the argument is donated."""

import ast
from collections.abc import Iterator

from reducer.remedies.case import Case, Patch


def donate(case: Case) -> Iterator[Patch]:
    site, defined = case.call(), case.function()
    if case.focus not in ("run_time", "peak_memory") or not (site and defined):
        return
    (caller, call), (file, function) = site, defined
    statement = caller.statement(call)
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    replaced = {ast.unparse(part) for target in targets for part in getattr(target, "elts", [target])}
    is_method = isinstance(call.func, ast.Attribute) and function in _methods(file.nodes)
    positions = [index for index, argument in enumerate(call.args) if ast.unparse(argument) in replaced]
    for jit in file.jits_of(function) if positions else ():
        shift = is_method and jit in getattr(function, "decorator_list", ())
        numbers = tuple(position + shift for position in positions)
        option = f"donate_argnums={numbers if len(numbers) > 1 else numbers[0]}"
        if isinstance(jit, ast.Call):
            changes = [file.with_option(jit, option)]
        else:
            partial, changes = file.name_for("functools.partial")
            changes += file.wrap(jit, f"{partial}(", f", {option})")
        yield Patch("donate the argument that the result replaces", file, changes)


def _methods(nodes: list[ast.AST]) -> list[ast.stmt]:
    return [member for node in nodes if isinstance(node, ast.ClassDef) for member in node.body]
