"""Whether a number that a line reads from an array goes on to decide what the program does."""

from __future__ import annotations

import ast
import functools
import linecache

SCOPES = (ast.Module, ast.FunctionDef, ast.AsyncFunctionDef)
DECIDING = (ast.If, ast.While, ast.Assert, ast.IfExp)


@functools.cache
def decides(file: str, line: int) -> bool:
    """It does if the line is a condition, or sets a variable that a condition in the same function reads."""
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError, RecursionError):
        return False
    scope = [node for node in ast.walk(tree) if isinstance(node, SCOPES) and _spans(node, line)][-1]
    conditions = [node.test for node in ast.walk(scope) if isinstance(node, DECIDING)]
    assignments = [node for node in ast.walk(scope) if isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign))]
    assigned = {name for node in assignments if _spans(node, line) for name in _names(node, ast.Store)}
    return any(_spans(condition, line) or assigned & _names(condition, ast.Load) for condition in conditions)


def _spans(node: ast.AST, line: int) -> bool:
    return getattr(node, "lineno", line) <= line <= getattr(node, "end_lineno", line)


def _names(node: ast.AST, use: type) -> set[str]:
    return {name.id for name in ast.walk(node) if isinstance(name, ast.Name) and isinstance(name.ctx, use)}
