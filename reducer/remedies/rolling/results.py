"""The code that reads a list of results, once `scan` or `vmap` gives them as one array."""

import ast
import re

from reducer.remedies.rolling.draft import Draft
from reducer.remedies.soundness.code import Code

STACKS = re.compile(r"jax\.numpy\.(stack|array|asarray)$")
JOINS = re.compile(r"jax\.numpy\.(stack|concatenate|concat|hstack|vstack)$")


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


def give_array_or_list(draft: Draft, use: ast.expr) -> None:
    """Of a variable that stays a list if there are no rounds. Only `sum` would be slow for the array."""
    if isinstance(call := draft.code.parent(use), ast.Call) and draft.code.library(call.func) == "builtins.sum":
        give_array(draft, use, f"{draft.jax('numpy.asarray')}({ast.unparse(use)})")


def give_array(draft: Draft, use: ast.expr, array: str, only_if: str = "") -> None:
    """Puts the array in the place of the list. There is nothing left to stack, and Python's `sum` would unroll.

    Unless the condition `only_if` holds, the list is empty.
    """
    call, replaced, empty = draft.code.parent(use), use, "[]"
    if isinstance(call, ast.Call):
        name = draft.code.library(call.func)
        if name == "builtins.sum":
            replaced, array, empty = call, f"{array}.sum(0)", "0"
        elif STACKS.match(name) and len(call.args) == 1 and not call.keywords:
            replaced, empty = call, f"{draft.file.text_of(call.func)}([])"
    if only_if:
        array = f"{array} if {only_if} else {empty}"
        array = array if isinstance(draft.code.parent(replaced), ast.stmt) else f"({array})"
    match draft.code.parent(replaced):
        case ast.Assign([ast.Name(name)]) as statement if name == array and draft.delete(statement):
            return  # it would be `ys = ys`
    # A generator's parentheses may be those of the call as well.
    if replaced is use and isinstance(call, ast.Call) and draft.file.end(use) == draft.file.end(call):
        array = f"({array})"
    draft.changes.append(draft.file.replace(replaced, array))
