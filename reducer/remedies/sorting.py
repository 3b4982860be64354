"""`top_k` for a sort of which only one end is read."""

import ast
from collections.abc import Iterator

from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File, argument, has_only
from reducer.remedies.soundness.code import Code

# Which of the results of `top_k` stands for each.
RESULTS = {"sort": 0, "argsort": 1}
FUNCTIONS = ("jax.numpy.sort", "jax.numpy.argsort", "jax.lax.sort")


def top_k_for_a_sort(case: Case) -> Iterator[Patch]:
    """The user's slices stay, or go where they would take all that is left."""
    code = case.code
    for file, sort in case.calls_at(case.finding.place, *RESULTS):
        is_a_function, axis = file.meaning(sort.func) in FUNCTIONS, argument(sort, None, "axis")
        if not has_only(sort, int(is_a_function), "axis") or axis and ast.unparse(axis) not in ("-1", "1"):
            continue
        keys = sort.args[0] if is_a_function else getattr(sort.func, "value", sort)
        if not (end := _end_read(code, file, sort)):
            continue
        (count, is_the_greatest, sliced), result = end, RESULTS[file.name_of(sort.func)]
        top_k, imports = file.name_for("jax.lax.top_k")
        if is_the_greatest:
            text = f"{top_k}({file.text_of(keys)}, {count})[{result}][..., ::-1]"
        else:
            text = f"{top_k}({_negated(file, keys)}, {count})[{result}]"
            text = text if result else f"(-{text})"
        replaced = sliced if sliced.value is sort else sort
        has_ties = result and is_the_greatest
        objection = f"{code.cite(sort)} puts equal values in another order than `top_k`" if has_ties else ""
        yield Patch("use `lax.top_k` in place of the sort", file, [*imports, file.replace(replaced, text)], objection)


def _end_read(code: Code, file: File, sort: ast.Call) -> tuple[str, bool, ast.Subscript] | None:
    """How many elements, whether they are the greatest, and the slice that takes them."""
    uses, is_reversed = code.uses(sort), False
    sliced = code.parent(uses[0]) if len(uses) == 1 else None
    while isinstance(sliced, ast.Subscript):
        match getattr(sliced.slice, "elts", [sliced.slice])[-1]:
            case ast.Slice(lower=None, upper=None, step=ast.UnaryOp(ast.USub(), ast.Constant(1))):
                sliced, is_reversed = code.parent(sliced), not is_reversed
            case ast.Slice(lower=None, upper=ast.expr() as count, step=None) if not isinstance(count, ast.UnaryOp):
                return file.text_of(count), is_reversed, sliced
            case ast.Slice(lower=ast.UnaryOp(ast.USub(), count), upper=None, step=None):
                return file.text_of(count), not is_reversed, sliced
            case _:
                break
    return None


def _negated(file: File, keys: ast.expr) -> str:
    if isinstance(keys, ast.UnaryOp) and isinstance(keys.op, ast.USub):
        return file.text_of(keys.operand)
    return f"-{file.operand(keys)}"
