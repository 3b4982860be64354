"""A number that is static is compiled in, so each new value is a new compile."""

import ast
from collections.abc import Iterator

from reducer.program.edit import Change
from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File, Function
from reducer.remedies.soundness.code import Code, Variable
from reducer.remedies.soundness.concrete import needs_concrete_value
from reducer.remedies.soundness.effects import python_effect
from reducer.remedies.soundness.same_trace import changing_input

ADVICE = "let the changing argument be traced, not static"
UNKNOWN = "?"


def trace_static_argument(case: Case) -> Iterator[Patch]:
    site, defined = case.call(), case.function()
    if not (site and defined):
        return  # without its source, nothing is known of what the function does with the argument
    (file, call), (home, function) = site, defined
    changing = changing_arguments(case, call, function)
    parameters = [parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args)]
    if case.code.receiver(function) and not set(home.jits_of(function)) & set(getattr(function, "decorator_list", ())):
        parameters = parameters[1:]  # `jit` was given a bound method
    passed = case.code.passed(call, function)
    freed = {parameter.arg for value, parameter in passed if value in changing}
    jits = [jit for jit in home.jits_of(function) if isinstance(jit, ast.Call)]
    options = [(jit, k) for jit in jits for k in jit.keywords if (k.arg or "").startswith("static_arg")]
    if options:
        static = {_name(item, parameters) for _, option in options for item in _items(option)}
        freed = freed & static or static
        changes = [_without(home, jit, option, freed, parameters) for jit, option in options]
        yield Patch(ADVICE, home, changes, _objection(case.code, function, freed, static - freed))
    elif changing:
        # A library's `jit` that sorts the arguments itself takes all but arrays for static.
        asarray, changes = file.name_for("jax.numpy.asarray")
        changes += [change for value in changing for change in file.wrap(value, f"{asarray}(", ")")]
        yield Patch(ADVICE, file, changes, _objection(case.code, function, freed, {*parameters} - freed))


def changing_arguments(case: Case, call: ast.Call, function: Function) -> list[ast.expr]:
    """The finding names the parameter that changed, or under a library's `jit` the caller's variable."""
    subject, passed = case.finding.subject, list(case.code.passed(call, function))
    if named := [value for value, parameter in passed if subject in (parameter.arg, ast.unparse(value))]:
        return named
    varying = set(case.culprit.varying)
    return [value for value, _ in passed if varying & {getattr(node, "id", "") for node in ast.walk(value)}]


def _objection(code: Code, function: Function, freed: set[str], static: set[str]) -> str:
    """The function is now traced once, where it was traced for each value."""
    if UNKNOWN in freed:
        return "the source does not show which arguments are static"
    traced = [Variable(function, name) for name in sorted(freed)]
    for value in (value for variable in traced for value in code.sources(variable)):
        if isinstance(value, ast.Constant) and isinstance(value.value, str | bytes):
            return f"{code.cite(value)} passes a string for it"
    return (
        needs_concrete_value(code, function, traced)
        or python_effect(code, function)
        or changing_input(code, function, function, [Variable(function, name) for name in static])
    )


def _items(option: ast.keyword) -> list[ast.expr]:
    return getattr(option.value, "elts", [option.value])


def _name(item: ast.expr, parameters: list[str]) -> str:
    """Of the parameter that an item of `static_argnums` or `static_argnames` stands for."""
    key = item.value if isinstance(item, ast.Constant) else None
    if isinstance(key, int) and key < len(parameters):
        return parameters[key]
    return key if isinstance(key, str) else UNKNOWN


def _without(file: File, jit: ast.Call, option: ast.keyword, freed: set[str], parameters: list[str]) -> Change:
    if items := [item for item in _items(option) if _name(item, parameters) not in freed]:
        kept = ", ".join(map(file.text_of, items))
        return file.replace(option.value, f"({kept},)" if len(items) == 1 else f"({kept})")
    if len(jit.keywords) == 1 == len(jit.args) and file.meaning(jit.func) == "functools.partial":
        return file.replace(jit, file.text_of(jit.args[0]))
    if not jit.args:
        return file.replace(option.value, "()")
    return Change(file.text.rindex(",", 0, file.start(option)), file.end(option), "")
