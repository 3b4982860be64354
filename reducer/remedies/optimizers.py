"""An optax optimiser is a pair of new closures. As a static part of a train state, each new one is a new compile."""

import ast
import re
from collections.abc import Iterator

from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File, Function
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
    code, if_traced_once = case.code, _differs_if_traced_once(case)
    for file in code.files:
        for node in file.nodes:
            if isinstance(node, ast.FunctionDef) and _only_makes_one(code, node):
                cache, imports = file.name_for("functools.cache")
                changes = [*imports, file.before(node, f"@{cache}")]
            elif isinstance(node, ast.Call) and _is_made_again_from_no_variable(code, file, node):
                name = file.fresh("the_optimizer")
                changes = [file.define(node, f"{name} = {file.text_of(node)}\n"), file.replace(node, name)]
            else:
                continue
            yield Patch(ADVICE, file, changes, _differs_if_run_once(code, node) or if_traced_once)


def _differs_if_run_once(code: Code, node: ast.AST) -> str:
    return python_effect(code, node) or changing_input(code, node, since=node)


def _differs_if_traced_once(case: Case) -> str:
    """Any jitted function may take the state, and was then traced again for each optimiser."""
    if not (step := case.function()):
        return "the source of the jitted function is not known"
    files = case.code.files
    jitted = [node for file in files for node in file.nodes if isinstance(node, Function) and file.jits_of(node)]
    return next(filter(None, (_differs_if_run_once(case.code, each) for each in (step[1], *jitted))), "")


def _is_optaxs(code: Code, value: ast.AST) -> bool:
    return isinstance(value, ast.Call) and code.library(value.func).startswith("optax.")


def _only_makes_one(code: Code, function: ast.FunctionDef) -> bool:
    results = returned(code, function)
    has_parameters = any(isinstance(node, ast.arg) for node in ast.walk(function.args))
    return bool(results) and not has_parameters and all(_is_optaxs(code, each) for each in results)


def _is_made_again_from_no_variable(code: Code, file: File, call: ast.Call) -> bool:
    """Of a chain, the whole. It names only libraries, so it can stand at the top level."""
    around = list(file.ancestors(call))
    is_whole = _is_optaxs(code, call) and not any(_is_optaxs(code, outer) for outer in around)
    is_repeated = any(isinstance(outer, ast.For | ast.While | ast.FunctionDef) for outer in around)
    return is_whole and is_repeated and all(code.library(n) for n in ast.walk(call) if isinstance(n, ast.Name))
