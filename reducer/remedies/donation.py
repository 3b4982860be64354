"""A result that replaces an argument is written to a copy of it, unless the argument is donated."""

import ast
from collections.abc import Iterator

from reducer.remedies.case import Case, Patch
from reducer.remedies.soundness.code import Code
from reducer.remedies.soundness.read_later import read_later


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
        is_decorator = jit in getattr(function, "decorator_list", ())
        uses = case.code.uses(function if is_decorator else jit)
        shift = is_method and is_decorator
        if call.func not in uses and len(file.jits_of(function)) > 1:
            continue  # the measured call goes through another
        numbers = tuple(position + shift for position in positions)
        option = f"donate_argnums={numbers if len(numbers) > 1 else numbers[0]}"
        if isinstance(jit, ast.Call):
            changes = [file.with_option(jit, option)]
        else:
            partial, changes = file.name_for("functools.partial")
            changes += file.wrap(jit, f"{partial}(", f", {option})")
        yield Patch(
            "donate the argument that the result replaces", file, changes, _objection(case.code, uses, positions)
        )


def _objection(code: Code, uses: list[ast.expr], positions: list[int]) -> str:
    """Every call of the jitted function will donate, not only the one that was measured."""
    for use in uses:
        call = code.call_of(use)
        if not call or len(call.args) <= max(positions):
            return f"{code.cite(use)} uses the function too, and may keep its argument"
        if objection := next(filter(None, (read_later(code, call, call.args[index]) for index in positions)), ""):
            return objection
    return ""


def _methods(nodes: list[ast.AST]) -> list[ast.stmt]:
    return [member for node in nodes if isinstance(node, ast.ClassDef) for member in node.body]
