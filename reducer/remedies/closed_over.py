"""An array that a jitted function closes over is a constant of the computation, which XLA copies and may fold."""

import ast
from collections.abc import Iterator, Sequence

from reducer.program.edit import Change
from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File, Function
from reducer.remedies.soundness.code import Code, position
from reducer.remedies.soundness.concrete import needs_concrete_value
from reducer.remedies.soundness.same_trace import later_change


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
    changes.append(_more_parameters(file, function, ", ".join(names)))
    yield Patch(advice, file, changes, _objection(case.code, function, file.jits_of(function), names))


def _objection(code: Code, function: Function, jits: list[ast.expr], names: Sequence[str]) -> str:
    """The arrays are now bound where `jit` is called, and only for the calls that go through it."""
    decorators = getattr(function, "decorator_list", ())
    if not any(jit in decorators for jit in jits) and not isinstance(function, ast.Lambda):
        for read in code.reads[code.variable(function)]:
            if not code.is_inside(read, *jits):
                return f"{code.cite(read)} uses the function without that `jit`"
    for use in code.uses(function):
        if isinstance(code.parent(use), ast.Attribute):
            return f"{code.cite(use)} needs the jitted function itself"
    reads = (node for node in ast.walk(function) if isinstance(node, ast.Name) and node.id in names)
    arrays = list(dict.fromkeys(map(code.variable, reads)))
    since = min(jits, key=position, default=function)
    changing = (later_change(code, array, since) for array in arrays)
    return next(filter(None, changing), "") or needs_concrete_value(code, function, arrays)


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
