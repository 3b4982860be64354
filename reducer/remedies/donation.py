"""A result that replaces an argument is written to a copy of it, unless the argument is donated."""

import ast
from collections.abc import Iterator

from reducer.program.edit import Change
from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File, Function, argument
from reducer.remedies.soundness.code import Code
from reducer.remedies.soundness.read_later import is_replaced, read_later


def donate(case: Case) -> Iterator[Patch]:
    site, defined = case.call(), case.function()
    if not (site and defined):
        return
    (caller, call), (file, function) = site, defined
    is_method = isinstance(call.func, ast.Attribute) and bool(case.code.receiver(function))
    positions = [index for index, given in enumerate(call.args) if is_replaced(case.code, call, given)]
    is_dropped = case.is_a_repro and isinstance(caller.statement(call), ast.Expr)
    positions = _updated(function)[:1] if is_dropped else positions
    for jit in file.jits_of(function) if positions else ():
        is_decorator = jit in getattr(function, "decorator_list", ())
        uses = case.code.uses(function if is_decorator else jit)
        shift = is_method and is_decorator
        if call.func not in uses and len(file.jits_of(function)) > 1:
            continue  # the measured call goes through another
        changes = _donating(file, jit, {position + shift for position in positions})
        changes += _keeping_results(case.code, uses, positions[0]) if case.is_a_repro else []
        advice = "donate the argument that the result replaces"
        yield Patch(advice, file, changes, _objection(case.code, uses, positions), changes_results=is_dropped)


def _donating(file: File, jit: ast.expr, positions: set[int]) -> list[Change]:
    """Beside what it donates already."""
    old = argument(jit, None, "donate_argnums") if isinstance(jit, ast.Call) else None
    donated = {node.value for node in ast.walk(old) if isinstance(node, ast.Constant)} if old else set()
    numbers = tuple(sorted(positions | {number for number in donated if isinstance(number, int)}))
    text = str(numbers if len(numbers) > 1 else numbers[0])
    return [file.replace(old, text)] if old else file.with_jit_option(jit, f"donate_argnums={text}")


def _updated(function: Function) -> list[int]:
    """The positions of the parameters of which it writes a part."""
    nodes = list(ast.walk(function))
    written = [node.value for node in nodes if isinstance(node, ast.Attribute) and node.attr == "at"]
    written += [node.args[0] for node in nodes if isinstance(node, ast.Call) and "update" in ast.unparse(node.func)]
    return [index for index, each in enumerate(function.args.args) if each.arg in map(ast.unparse, written)]


def _keeping_results(code: Code, uses: list[ast.expr], position: int) -> Iterator[Change]:
    """A repro may drop the result and pass the same array again, which donation would have deleted."""
    for call in filter(None, map(code.call_of, uses)):
        file = code.file_of(call)
        statement, given = file.statement(call), call.args[position]
        if isinstance(statement, ast.Expr) and isinstance(given, ast.Name):
            yield Change(file.start(statement), file.start(statement), f"{given.id} = ")


def _objection(code: Code, uses: list[ast.expr], positions: list[int]) -> str:
    """Every call of the jitted function will donate, not only the one that was measured."""
    for use in uses:
        call = code.call_of(use)
        if not call or len(call.args) <= max(positions):
            return f"{code.cite(use)} uses the function too, and may keep its argument"
        if objection := next(filter(None, (read_later(code, call, call.args[index]) for index in positions)), ""):
            return objection
    return ""
