"""An optax optimiser is a pair of new closures. As a static part of a train state, each new one is a new compile."""

import ast
import re
from collections.abc import Iterator

from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File
from reducer.remedies.soundness.code import Code
from reducer.remedies.soundness.effects import python_effect
from reducer.remedies.soundness.reach import returned
from reducer.remedies.soundness.same_trace import changing_input

ADVICE = "make the optimiser once"
# How a finding words the changed value, by the names that optax gives those closures.
NEW_OPTIMIZER = re.compile(r"a new (init|update)(_fn)? object")


def make_optimizer_once(case: Case) -> Iterator[Patch]:
    """It keeps no state, so one serves for all."""
    if not any(map(NEW_OPTIMIZER.match, case.finding.examples)):
        return
    code, step = case.code, case.function()
    # The step is now traced once, where it was traced for each optimiser.
    if_traced_once = step and (python_effect(code, step[1]) or changing_input(code, step[1], since=step[1])) or ""
    for file in code.files:
        for node in file.nodes:
            if isinstance(node, ast.FunctionDef) and _only_makes_one(code, node):
                cache, imports = file.name_for("functools.cache")
                objection = if_traced_once or python_effect(code, node) or changing_input(code, node, since=node)
                yield Patch(ADVICE, file, [*imports, file.before(node, f"@{cache}")], objection)
            elif isinstance(node, ast.Call) and _is_made_again_from_literals(code, file, node):
                name = file.fresh("the_optimizer")
                changes = [file.define(node, f"{name} = {file.text_of(node)}\n"), file.replace(node, name)]
                yield Patch(ADVICE, file, changes, if_traced_once)


def _is_optaxs(code: Code, value: ast.AST) -> bool:
    return isinstance(value, ast.Call) and code.library(value.func).startswith("optax.")


def _only_makes_one(code: Code, function: ast.FunctionDef) -> bool:
    results = returned(code, function)
    has_parameters = any(isinstance(node, ast.arg) for node in ast.walk(function.args))
    return bool(results) and not has_parameters and all(_is_optaxs(code, each) for each in results)


def _is_made_again_from_literals(code: Code, file: File, call: ast.Call) -> bool:
    """Of a chain, the whole. It reads no variable, so it can stand anywhere."""
    around = list(file.ancestors(call))
    is_whole = _is_optaxs(code, call) and not any(_is_optaxs(code, outer) for outer in around)
    is_repeated = any(isinstance(outer, ast.For | ast.While | ast.FunctionDef) for outer in around)
    return is_whole and is_repeated and all(code.library(n) for n in ast.walk(call) if isinstance(n, ast.Name))
