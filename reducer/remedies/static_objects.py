"""jax knows a static object by its identity. A new one in each round is a new compile, which the cache keeps alive."""

import ast
from collections.abc import Iterator

from reducer.remedies.case import Case, Patch
from reducer.remedies.file import Function
from reducer.remedies.soundness.code import Code
from reducer.remedies.soundness.effects import python_effect
from reducer.remedies.soundness.reach import is_class
from reducer.remedies.soundness.same_trace import changing_input, outermost_loop_without_a_change
from reducer.remedies.traced import changing_arguments


def make_once(case: Case) -> Iterator[Patch]:
    site, defined, code = case.call(), case.function(), case.code
    if not (site and defined):
        return
    file, call = site
    for given in changing_arguments(case, call, defined[1]):
        sources = code.sources(code.variable(given)) if isinstance(given, ast.Name) else [given]
        if len(sources) != 1 or not _makes_an_object(code, made := sources[0]):
            continue
        if code.file_of(made) is file and (loop := outermost_loop_without_a_change(code, made)):
            name = file.fresh(f"the_{file.name_of(getattr(made, 'func', made)).lower() or 'function'}")
            changes = [file.before(loop, f"{name} = {file.text_of(made)}"), file.replace(made, name)]
            objection = python_effect(code, made) or changing_input(code, made, since=loop)
            if made is not given and code.reads[code.variable(given)] != [given]:
                objection = objection or f"{code.cite(made)} is used elsewhere too, which may change it"
            objection = objection or python_effect(code, defined[1])
            yield Patch("make the static object once, outside the loop", file, changes, objection)


def _makes_an_object(code: Code, value: ast.expr) -> bool:
    """A function of the user's or of Python's more likely gives a number, which is new because it differs."""
    if not isinstance(value, ast.Call):
        return isinstance(value, ast.Lambda)
    return is_class(code, value.func) or code.library(value.func).partition(".")[0] not in ("", "builtins", "math")


def clear_caches(case: Case) -> Iterator[Patch]:
    """At the end of each round of the innermost loop that leads to the call."""
    for line in case.finding.stack:
        for file, call in case.calls_at(line):
            if loop := next((each for each in file.ancestors(call) if isinstance(each, ast.For | ast.While)), None):
                clear, imports = file.name_for("jax.clear_caches")
                changes = [*imports, file.after(loop.body[-1], f"{clear}()")]
                yield Patch("clear jax's caches after each round", file, changes, _differs_if_retraced(case.code, loop))
                return


def _differs_if_retraced(code: Code, loop: ast.stmt) -> str:
    """Every jitted function is then traced in each round. Those that are made in each round were so before."""
    functions = ((file, node) for file in code.files for node in file.nodes if isinstance(node, Function))
    kept = (node for file, node in functions if file.jits_of(node) and not code.is_inside(node, loop))
    return next(filter(None, (python_effect(code, each) or changing_input(code, each, loop) for each in kept)), "")
