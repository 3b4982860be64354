"""An array that a jitted function closes over is a constant of the computation, which XLA copies and may fold."""

import ast
import textwrap
from collections.abc import Iterator, Sequence

from reducer.program.edit import Change
from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File, Function
from reducer.remedies.soundness.both_branches import calls_back
from reducer.remedies.soundness.code import Code, position
from reducer.remedies.soundness.concrete import needs_concrete_value
from reducer.remedies.soundness.same_trace import later_change


def pass_as_argument(case: Case) -> Iterator[Patch]:
    if not (found := case.function()) or found[1].args.kwarg:
        return
    (file, function), code = found, case.code
    names, jits = case.culprit.closed_over or _arrays_from_outside(code, function), file.jits_of(function)
    if not (names and jits):
        return
    given, changes = ", ".join(f"{name}={name}" for name in names), list[Change]()
    calls = _calls_that_see(code, function, jits, names)
    changes += [file.with_option(call, given) for call in calls]
    for jit in () if calls else jits:
        partial, imports = file.name_for("functools.partial")
        if isinstance(function, ast.FunctionDef) and jit in function.decorator_list:
            gap = f"\n{file.indent(function)}" if file.indent(function) else "\n\n"
            at = file.after(function, "").start
            changes += [*imports, Change(at, at, f"\n{gap}{function.name} = {partial}({function.name}, {given})")]
        else:
            changes += [*imports, *file.wrap(jit, f"{partial}(", f", {given})")]
    changes.append(_more_parameters(file, function, ", ".join(names)))
    advice = f"pass `{'`, `'.join(names)}` as " + ("arguments" if len(names) > 1 else "an argument")
    yield Patch(advice, file, changes, _objection(code, function, jits, names, calls))


def pass_what_numpy_makes(case: Case) -> Iterator[Patch]:
    """A repro may make its constant inside the function. A program could not afford to make it for each call."""
    if not (case.is_a_repro and (found := case.function())):
        return
    (file, function), name = found, found[0].fresh("constant")
    made = (node for node in ast.walk(function) if isinstance(node, ast.Call))
    constant = next((call for call in made if file.meaning(call.func).startswith("numpy.")), None)
    if constant and (calls := _calls_that_see(case.code, function, file.jits_of(function), ())):
        changes = [file.with_option(call, f"{name}={file.text_of(constant)}") for call in calls]
        changes += [_more_parameters(file, function, name), file.replace(constant, name)]
        yield Patch("pass the array as an argument", file, changes)


def compute_while_tracing(case: Case) -> Iterator[Patch]:
    """For an array that is reached through an object. jax's compiled operations are far quicker than XLA's folding."""
    file, call = next(case.calls_at(case.finding.place), (None, None))
    if not (file and call) or not isinstance(case.code.scope_of(call), ast.FunctionDef):
        return
    statement, (context, imports) = file.statement(call), file.name_for("jax.ensure_compile_time_eval")
    if isinstance(statement, ast.Assign | ast.AnnAssign | ast.Return) and file.indent(statement).isspace():
        span, indent = file.lines_of(statement), file.indent(statement)
        deeper = textwrap.indent(file.text[span.start : span.end], "\t" if "\t" in indent else "    ")
        changes = [*imports, span._replace(text=f"{indent}with {context}():\n{deeper}")]
        advice = "compute on the constant while tracing, with `jax.ensure_compile_time_eval`"
        yield Patch(advice, file, changes, calls_back(case.code, statement))


def _arrays_from_outside(code: Code, function: Function) -> list[str]:
    """By the source alone: the variables around it to which jax or NumPy gave something that is not called."""

    def is_an_array(read: ast.Name) -> bool:
        variable = code.variable(read)
        makers = [code.library(node) for value in code.sources(variable) for node in ast.walk(value)]
        is_made = any(name.startswith(("jax.numpy.", "jax.random.", "jax.device_put", "numpy.")) for name in makers)
        return is_made and not code.is_inside(variable.scope, function) and not code.call_of(read)

    reads = (node for node in ast.walk(function) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
    return list(dict.fromkeys(read.id for read in reads if is_an_array(read)))


def _calls_that_see(code: Code, function: Function, jits: list[ast.expr], names: Sequence[str]) -> list[ast.Call]:
    """All calls of the jitted function, if each can name the arrays itself. Otherwise none."""
    calls, decorators = [], getattr(function, "decorator_list", ())
    for use in (use for jit in jits for use in code.uses(function if jit in decorators else jit)):
        staged = code.parent(use)
        call = code.call_of(staged if staged and getattr(staged, "attr", "") in ("lower", "trace") else use)
        if not call or any(code.lookup(call, name) != code.lookup(function, name) for name in names):
            return []
        calls.append(call)
    return calls


def _objection(
    code: Code, function: Function, jits: list[ast.expr], names: Sequence[str], calls: list[ast.Call]
) -> str:
    """A trace kept the arrays that it first saw. Now they are handed over, and only in calls that go through `jit`."""
    decorators = getattr(function, "decorator_list", ())
    if not any(jit in decorators for jit in jits) and not isinstance(function, ast.Lambda):
        for read in code.reads[code.variable(function)]:
            if not code.is_inside(read, *jits):
                return f"{code.cite(read)} uses the function without that `jit`"
    for use in () if calls else code.uses(function):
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
    return Change(at, at, f" {names}" if is_lambda else names)
