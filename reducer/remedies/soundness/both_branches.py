"""`where` computes both sides. That shows if a side acts, may not end, or has a derivative that is not finite."""

import ast
import re

from reducer.remedies.soundness.code import Code
from reducer.remedies.soundness.effects import python_effect
from reducer.remedies.soundness.reach import DERIVATIVES, definitions, reached

CALLS_BACK = re.compile(r"jax\.debug\.|.*(callback|checkify\.check|error_if)$")
ACTS_OR_LOOPS = re.compile(r"jax\.debug\.|.*(callback|while_loop|checkify\.check|error_if|jax\.ref\.\w+)$")
# Their derivatives do not depend on their arguments. That of any other is NaN for a NaN, which a `cond` may be there
# to skip.
LINEAR = re.compile(r"jax\.(numpy|lax)\.(negative|add|subtract|where|sum|mean|cond|(zeros|ones)(_like)?)$")


def untaken_branch_matters(code: Code, cond: ast.Call, is_differentiated: bool) -> str:
    """`is_differentiated` is what the run showed. A derivative anywhere in the source counts as well."""
    nodes = [node for part in reached(code, cond) for node in ast.walk(part)]
    if acting := next((node for node in nodes if ACTS_OR_LOOPS.match(code.library(node))), None):
        return f"{code.cite(acting)} would run for the branch that is not taken too"
    names = (code.library(node) for file in code.files for node in file.nodes)
    if is_differentiated or any(name.endswith(DERIVATIVES) or "optimize" in name for name in names):
        condition = set(ast.walk(cond.args[0]))
        if risky := next((node for node in nodes if node not in condition and _may_not_be_finite(code, node)), None):
            return f"{code.cite(risky)} could put a NaN into a gradient from the branch that is not taken"
    return python_effect(code, cond)


def calls_back(code: Code, root: ast.AST) -> str:
    """Objects if compiled code prints or calls Python here, since the rewrite changes when and how often it does."""
    nodes = (node for part in reached(code, root) for node in ast.walk(part))
    acting = next((node for node in nodes if CALLS_BACK.match(code.library(node))), None)
    return f"{code.cite(acting)} would run at other times" if acting else ""


def _may_not_be_finite(code: Code, node: ast.AST) -> bool:
    match node:
        case ast.BinOp(op=ast.Div() | ast.Mult(), right=ast.Constant()) | ast.BinOp(op=ast.Mult(), left=ast.Constant()):
            return False
        case ast.BinOp(op=operator) | ast.AugAssign(op=operator):
            return not isinstance(operator, ast.Add | ast.Sub)
        case ast.Name() | ast.Attribute() if code.call_of(node) or _is_a_branch(code, node):
            return not (LINEAR.match(code.library(node)) or definitions(code, node))
    return False


def _is_a_branch(code: Code, node: ast.AST) -> bool:
    call = code.parent(node)
    return isinstance(call, ast.Call) and code.library(call.func).endswith("cond") and node in call.args[1:3]
