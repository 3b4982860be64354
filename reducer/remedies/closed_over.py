"""An array that a jitted function closes over is a constant of the computation, which XLA copies and may fold."""

import ast
from collections.abc import Iterator

from reducer.program.edit import Change
from reducer.remedies.case import Case, File, Function, Patch


def pass_as_argument(case: Case) -> Iterator[Patch]:
    names, found = case.culprit.closed_over, case.function()
    if not (names and found and case.culprit.constant_bytes) or found[1].args.kwarg:
        return
    file, function = found
    partial, changes = file.name_for("functools.partial")
    given = ", ".join(f"{name}={name}" for name in names)
    for jit in file.jits_of(function):
        if isinstance(function, ast.FunctionDef) and jit in function.decorator_list:
            gap = "\n" * (not file.indent(function)) + "\n" + file.indent(function)
            at = file.after(function, "").start
            changes.append(Change(at, at, f"\n{gap}{function.name} = {partial}({function.name}, {given})"))
        else:
            changes += file.wrap(jit, f"{partial}(", f", {given})")
    advice = f"pass the closed-over array{'s' * (len(names) > 1)} as an argument"
    yield Patch(advice, file, [*changes, _more_parameters(file, function, ", ".join(names))])


def _more_parameters(file: File, function: Function, names: str) -> Change:
    """By keyword, so that `static_argnums` and the like still count the same."""
    a = function.args
    parts = [*a.posonlyargs, *a.args, *a.defaults, *a.kwonlyargs, *filter(None, (a.vararg, *a.kw_defaults))]
    if parts:
        at = max(map(file.end, parts))
        return Change(at, at, f", {names}" if a.vararg or a.kwonlyargs else f", *, {names}")
    is_lambda = isinstance(function, ast.Lambda)
    at = file.text.index("lambda" if is_lambda else "(", file.start(function)) + (len("lambda") if is_lambda else 1)
    return Change(at, at, " " * is_lambda + names)
