"""`top_k` for a sort of which only one end is read."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File, argument, has_only
from reducer.remedies.soundness.code import Code

# Which of the results of `top_k` stands for each.
RESULTS = {"sort": 0, "argsort": 1}
FUNCTIONS = ("jax.numpy.sort", "jax.numpy.argsort", "jax.lax.sort")


class End(NamedTuple):
    """The part of a sorted array that the program reads."""

    length: str
    is_the_last: bool
    replaced: ast.expr
    """The sort, with those of the subscripts around it that `top_k` makes needless."""
    is_reversed: bool
    """By those subscripts."""


def top_k_for_a_sort(case: Case) -> Iterator[Patch]:
    code = case.code
    for file, sort in case.calls_at(case.finding.place, *RESULTS):
        is_a_function = file.meaning(sort.func) in FUNCTIONS
        axis, descending = (
            ast.unparse(argument(sort, None, name) or ast.Constant(default))
            for name, default in (("axis", -1), ("descending", False))
        )
        is_known = axis in ("-1", "1") and descending in ("True", "False")
        if not (is_known and has_only(sort, int(is_a_function), "axis", "descending")):
            continue
        keys = sort.args[0] if is_a_function else getattr(sort.func, "value", sort)
        if not (end := _end_read(code, file, sort)):
            continue
        (top_k, imports), result = file.name_for("jax.lax.top_k"), RESULTS[file.name_of(sort.func)]
        is_from_the_back = end.is_the_last != end.is_reversed
        if is_from_the_back != (descending == "True"):
            text = f"{top_k}({file.text_of(keys)}, {end.length})[{result}]"
        else:
            text = f"{top_k}({_negated(file, keys)}, {end.length})[{result}]"
            text = text if result else f"(-{text})"
        text += "[..., ::-1]" if end.is_the_last else ""
        # Another caller's array may be shorter than the count, which a slice allows and `top_k` does not.
        objection = case.caveat or case.run_elsewhere(sort)
        if result and is_from_the_back:
            objection = f"{code.cite(sort)} puts equal values in another order than `top_k`"
        changes = [*imports, file.replace(end.replaced, text)]
        yield Patch("use `lax.top_k` in place of the sort", file, changes, objection)


def _end_read(code: Code, file: File, sort: ast.Call) -> End | None:
    uses, replaced = code.uses(sort), list[ast.expr]([sort])
    sliced, is_reversed_later = code.parent(uses[0]) if len(uses) == 1 else None, False
    while isinstance(sliced, ast.Subscript):
        *leading, last = getattr(sliced.slice, "elts", [sliced.slice])
        is_needless = sliced.value is replaced[-1] and all(ast.unparse(each) in (":", "...") for each in leading)
        if ast.unparse(last) != "::-1":
            if not (taken := _taken_by(file, last)):
                break
            count, is_the_last, is_all_of_them = taken
            whole = sliced if is_needless and is_all_of_them else replaced[-1]
            return End(count, is_the_last != is_reversed_later, whole, is_reversed=len(replaced) % 2 == 0)
        if is_needless:
            replaced.append(sliced)
        else:
            is_reversed_later = not is_reversed_later
        sliced = code.parent(sliced)
    return None


def _taken_by(file: File, index: ast.expr) -> tuple[str, bool, bool] | None:
    """How many elements it needs, whether they are the last ones, and whether it gives all of them."""
    match index:
        case ast.Slice(lower=ast.UnaryOp(ast.USub(), count), upper=None, step=None):
            return file.text_of(count), True, True
        case ast.Slice(lower=None | ast.Constant(), upper=ast.expr() as count, step=None):
            return None if isinstance(count, ast.UnaryOp) else (file.text_of(count), False, index.lower is None)
        case ast.UnaryOp(ast.USub(), count):
            return file.text_of(count), True, False
        case ast.Constant(int(position)):
            return str(position + 1), False, False
    return None


def _negated(file: File, keys: ast.expr) -> str:
    if isinstance(keys, ast.UnaryOp) and isinstance(keys.op, ast.USub):
        return file.text_of(keys.operand)
    return f"-{file.operand(keys)}"
