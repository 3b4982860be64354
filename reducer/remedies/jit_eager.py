"""Outside `jit`, each operation is dispatched from Python, every time."""

import ast
from collections.abc import Iterator

from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File
from reducer.remedies.soundness.code import Code
from reducer.remedies.soundness.concrete import needs_concrete_value, parameters_of
from reducer.remedies.soundness.effects import effect_of_calling, python_effect
from reducer.remedies.soundness.reach import callees, is_jitted
from reducer.remedies.soundness.same_trace import changing_input

FRAMES = 3


def jit_the_call(case: Case) -> Iterator[Patch]:
    """From the innermost frame outward, since one that a library calls back may not be jitted alone."""
    for depth in range(1, min(FRAMES, len(case.culprit.stack)) + 1) if case.focus == "wall_time" else ():
        if site := case.call(depth=-depth):
            yield from _jitted(case.code, *site)


def _jitted(code: Code, file: File, call: ast.Call) -> Iterator[Patch]:
    """The function that the call is in, or else the one that it calls."""
    jit, imports = file.name_for("jax.jit")
    outer = code.scope_of(call)
    # One with the loop in it would be compiled for a single call, `self` is no array, and other callers are unmeasured.
    if (
        isinstance(outer, ast.FunctionDef)
        and not code.loops_around(call)
        and not code.receiver(outer)
        and len(code.uses(outer)) == 1
    ):
        changes = [*imports, file.before(outer, f"@{jit}")]
        yield Patch("`jit` the function that runs op by op", file, changes, _objection(code, outer))
    only_converts = code.library(call.func).startswith(("jax.numpy.array", "jax.numpy.asarray", "numpy."))
    if not only_converts and not is_jitted(code, call.func):
        objections = (_objection(code, function) for function in callees(code, call.func))
        objection = next(filter(None, objections), "") or effect_of_calling(code, call)
        objection = objection or changing_input(code, call.func, since=call.func)
        changes = [*imports, *file.wrap(call.func, f"{jit}(", ")")]
        yield Patch("`jit` the call that runs op by op", file, changes, objection)


def _objection(code: Code, function: ast.AST) -> str:
    return (
        python_effect(code, function)
        or changing_input(code, function, since=function)
        or needs_concrete_value(code, function, parameters_of(code, function))
    )
