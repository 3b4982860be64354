"""Outside `jit`, each operation is dispatched from Python, every time."""

import ast
import re
from collections.abc import Iterator, Sequence

from reducer.program.edit import Change
from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File
from reducer.remedies.soundness.code import Code, Variable
from reducer.remedies.soundness.concrete import needs_concrete_value, parameters_of
from reducer.remedies.soundness.effects import effect_of_calling, python_effect
from reducer.remedies.soundness.reach import WRAPPERS, callees, definitions, is_jitted
from reducer.remedies.soundness.same_trace import changing_input, outermost_loop_without_a_change

FRAMES = 3
# Under `jit`, these would gain nothing or do something else.
NOT_COMPUTING = re.compile(r"(builtins|numpy|time|timeit)\.|jax\.(numpy\.(as)?array|device_\w+|block_until_ready)$")


def jit_the_call(case: Case) -> Iterator[Patch]:
    """The call whose twin was measured. With no twin, those that lead to the finding's line, innermost first."""
    code, stack, place = case.code, case.finding.stack, case.finding.place
    outward = stack[stack.index(place) :][:FRAMES] if place in stack and not case.edit else (place,)
    for line in outward:
        for file, call in case.calls_at(line):
            if _is_worth_jitting(code, call, is_measured=bool(case.edit)):
                yield from _jitted(code, file, call)


def _is_worth_jitting(code: Code, call: ast.Call, is_measured: bool) -> bool:
    """One of jax's own operations is dispatched once either way, unless a twin has shown otherwise."""
    library = code.library(call.func)
    if NOT_COMPUTING.match(library) or library.endswith(WRAPPERS):
        return False
    if is_jitted(code, call.func) and not (is_measured and _has_a_wrapper_around_its_jit(code, call.func)):
        return False
    is_an_arrays_method = not library and getattr(call.func, "attr", "") in ("block_until_ready", "item", "append")
    return not is_an_arrays_method and (is_measured or not library.startswith("jax."))


def _has_a_wrapper_around_its_jit(code: Code, called: ast.expr) -> bool:
    """Such as `custom_jvp`, whose Python then runs on every call."""
    decorators = (getattr(each, "decorator_list", ()) for each in definitions(code, called))
    return any(each and not code.is_jit(each[0]) for each in decorators)


def _jitted(code: Code, file: File, call: ast.Call) -> Iterator[Patch]:
    """Where the function is defined, if this is its only use. Otherwise other callers stay as they are."""
    advice, defined = f"`jit` `{ast.unparse(call.func)}`", definitions(code, call.func)
    match defined:
        case [ast.FunctionDef() as function] if not code.receiver(function) and len(code.uses(function)) == 1:
            jit, imports = (home := code.file_of(function)).name_for("jax.jit")
            if static := _static_parameters(code, call, function):
                partial, more = home.name_for("functools.partial")
                names = ", ".join(f'"{each.name}"' for each in static)
                jit, imports = f"{partial}({jit}, static_argnames=[{names}])", imports + more
            changes = [*imports, home.before(function, f"@{jit}")]
            if home is file:
                changes += _fetched_by_the_caller(code, file, call, function)
            yield Patch(advice, home, changes, _objection(code, function, static))
            return
    objections = (_objection(code, function) for function in callees(code, call.func))
    objection = next(filter(None, objections), "") or effect_of_calling(code, call)
    objection = objection or changing_input(code, call.func, since=call.func)
    jit, imports = file.name_for("jax.jit")
    changes = _made_once(code, file, call.func, f"{jit}({file.text_of(call.func)})")
    yield Patch(advice, file, imports + (changes or file.wrap(call.func, f"{jit}(", ")")), objection)


def _fetched_by_the_caller(code: Code, file: File, call: ast.Call, function: ast.FunctionDef) -> list[Change]:
    """A function that returns `np.asarray` of each result cannot be traced, so the caller fetches them instead."""
    match [node for node in ast.walk(function) if isinstance(node, ast.Return) and code.scope_of(node) is function]:
        case [ast.Return(value=ast.Tuple(elts=results))]:
            pass
        case [ast.Return(value=ast.expr() as result)]:
            results = [result]
        case _:
            return []
    fetches = [each for each in results if isinstance(each, ast.Call) and code.library(each.func) == "numpy.asarray"]
    if len(fetches) != len(results) or any(len(each.args) != 1 or each.keywords for each in fetches):
        return []
    (fetch, imports), (asarray, more) = file.name_for("jax.device_get"), file.name_for("jax.numpy.asarray")
    # A result may be a list, which must still become one array.
    traced = [file.replace(each.func, asarray) for each in fetches]
    return [*imports, *more, *traced, *file.wrap(call, f"{fetch}(", ")")]


def _static_parameters(code: Code, call: ast.Call, function: ast.FunctionDef) -> list[Variable]:
    """Those whose values Python needs, and which the one call gives as literals, so that they never change."""
    literal = [code.variable(to) for value, to in code.passed(call, function) if isinstance(value, ast.Constant)]
    return [each for each in literal if needs_concrete_value(code, function, [each])]


def _made_once(code: Code, file: File, called: ast.expr, jitted: str) -> list[Change]:
    """Beside the attribute that it is made of, or before the loop. Each call of `jit` costs as much as a dispatch."""
    name = file.fresh(f"jitted_{file.name_of(called) or 'function'}")
    match called:
        case ast.Attribute(value=ast.Attribute(value=ast.Name(id="self")) as owner):
            match code.bindings[code.variable(owner)]:
                case [ast.Attribute(value=ast.Name(id="self") as receiver) as bound] if code.is_being_made(receiver):
                    if code.parent(code.scope_of(bound)) in set(code.ancestors(called)):
                        made = file.after(file.statement(bound), f"self.{name} = {jitted}")
                        return [made, file.replace(called, f"self.{name}")]
    if loop := outermost_loop_without_a_change(code, called):
        return [file.before(loop, f"{name} = {jitted}"), file.replace(called, name)]
    return []


def _objection(code: Code, function: ast.AST, static: Sequence[Variable] = ()) -> str:
    traced = [each for each in parameters_of(code, function) if each not in static]
    return (
        python_effect(code, function)
        or changing_input(code, function, since=function)
        or needs_concrete_value(code, function, traced)
    )
