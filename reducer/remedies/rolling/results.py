"""The code that reads a list of results, once `scan` or `vmap` gives them as one array."""

import ast
import re

from reducer.remedies.rolling.draft import Draft
from reducer.remedies.soundness.code import Code

STACKS = re.compile(r"jax\.numpy\.(stack|array|asarray)$")
JOINS = re.compile(r"jax\.numpy\.(stack|concatenate|concat|hstack|vstack)$")
NOTHING_TO_STACK = "the list may be empty in another run, and an empty list cannot be stacked"


def takes_an_array(code: Code, use: ast.AST) -> bool:
    """Whether this use of a list gives the same for an array with the items as its rows."""
    match code.parent(use):
        case ast.Subscript(whole, index, ast.Load()):
            return whole is use and not isinstance(index, ast.Slice)
        case ast.Call(function, [first, *others], options) if first is use:
            name = code.library(function)
            is_plain_builtin = name in ("builtins.sum", "builtins.len") and not others and not options
            return is_plain_builtin or bool(STACKS.match(name) or JOINS.match(name))
    return False


def fails_if_empty(code: Code, use: ast.AST) -> bool:
    match code.parent(use):
        case ast.Call(function):
            return bool(JOINS.match(code.library(function)))
    return isinstance(code.parent(use), ast.Subscript)


def give_array(draft: Draft, use: ast.expr, array: str) -> None:
    """Puts the array in the place of the list. There is nothing left to stack, and Python's `sum` would unroll."""
    call, replaced = draft.code.parent(use), use
    if isinstance(call, ast.Call):
        name = draft.code.library(call.func)
        if name == "builtins.sum":
            replaced, array = call, f"{array}.sum(0)"
        elif STACKS.match(name) and len(call.args) == 1 and not call.keywords:
            replaced = call
    match draft.code.parent(replaced):
        case ast.Assign([ast.Name(name)]) as statement if name == array and draft.delete(statement):
            return  # it would be `ys = ys`
    # A generator's parentheses may be those of the call as well.
    if replaced is use and isinstance(call, ast.Call) and draft.file.end(use) == draft.file.end(call):
        array = f"({array})"
    draft.changes.append(draft.file.replace(replaced, array))
