"""A Jacobian takes one pass for each of its rows (`jacrev`) or columns (`jacfwd`), however little of it is read."""

import ast
import re
from collections.abc import Iterator

from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File, has_only
from reducer.remedies.soundness.code import Code
from reducer.remedies.soundness.reach import definitions, reached

OTHER_MODE = {"jacrev": "jacfwd", "jacobian": "jacfwd", "jacfwd": "jacrev"}
# What each mode cannot differentiate.
UNFIT = {"jacfwd": ("custom_vjp", "custom_gradient"), "jacrev": ("while_loop",)}
ELEMENTWISE = re.compile(
    r"jax\.(numpy|lax|nn)\.((arc|a)?(sin|cos|tan)h?|exp|expm1|log|log1p|sqrt|square|power|abs|where|clip|minimum|maximum"
    r"|sigmoid|softplus|relu|gelu|silu|elu|erf)$"
)


def other_mode(case: Case) -> Iterator[Patch]:
    code = case.code
    for file, made in case.transformations_at(case.finding.place, *OTHER_MODE):
        name = next(node for node in ast.walk(made) if isinstance(node, ast.expr) and file.name_of(node) in OTHER_MODE)
        other = OTHER_MODE[file.name_of(name)]
        spelled, imports = file.name_for(f"jax.{other}")
        unfit = next((node for node in _inside(code, made) if code.library(node).endswith(UNFIT[other])), None)
        objection = f"{code.cite(unfit)} has no derivative in that mode" if unfit else ""
        yield Patch(f"use `jax.{other}`", file, [*imports, file.replace(name, spelled)], objection)


def jvp_for_a_diagonal(case: Case) -> Iterator[Patch]:
    """If each result depends on its own input alone, one `jvp` with ones gives the whole diagonal."""
    code = case.code
    for file, made in case.transformations_at(case.finding.place, *OTHER_MODE):
        call = code.call_of(made)
        if not (isinstance(made, ast.Call) and call and (of_one_input := _of_one_input(file, made, call))):
            continue
        (jvp, imports), (ones, more) = file.name_for("jax.jvp"), file.name_for("jax.numpy.ones_like")
        function, x = of_one_input
        slopes, outer = f"{jvp}({function}, ({x},), ({ones}({x}),))[1]", code.parent(call)
        if isinstance(outer, ast.Call) and file.name_of(outer.func) in ("diag", "diagonal") and has_only(outer, 1):
            change = file.replace(outer, slopes)
        else:
            change = file.replace(call, f"{file.name_for('jax.numpy.diag')[0]}({slopes})")
        inside = (node for node in _inside(code, made.args[0]) if _may_mix_elements(code, node))
        mixing = next(_unseen_functions(code, made.args[0], set()), None) or next(inside, None)
        objection = f"{code.cite(mixing)} may make a result depend on another element" if mixing else ""
        yield Patch("use one `jax.jvp` for the diagonal", file, [*imports, *more, change], objection)


def _of_one_input(file: File, made: ast.Call, call: ast.Call) -> tuple[str, str] | None:
    """The function with its other arguments fixed, and the argument that it is differentiated by."""
    match made.args[1:], made.keywords:
        case [], []:
            position = 0
        case ([ast.Constant(int(position))], []) | ([], [ast.keyword("argnums", ast.Constant(int(position)))]):
            pass
        case _:
            return None
    if not (made.args and position < len(call.args) and has_only(call, len(call.args))):
        return None
    texts, name = [file.text_of(each) for each in call.args], file.fresh("x")
    if len(texts) == 1:
        return file.text_of(made.args[0]), texts[0]
    arguments = ", ".join([*texts[:position], name, *texts[position + 1 :]])
    return f"lambda {name}: {file.operand(made.args[0])}({arguments})", texts[position]


def _inside(code: Code, root: ast.AST) -> Iterator[ast.AST]:
    return (node for part in reached(code, root) for node in ast.walk(part))


def _unseen_functions(code: Code, value: ast.expr, seen: set[ast.expr]) -> Iterator[ast.expr]:
    """Of all that the value may be, those that are neither the user's own code nor known to go element by element."""
    if value in seen or isinstance(value, ast.Lambda) or ELEMENTWISE.match(code.library(value)):
        return
    seen.add(value)
    if isinstance(value, ast.IfExp):
        sources = [value.body, value.orelse]
    else:
        is_a_variable = isinstance(value, ast.Name | ast.Attribute) and not code.library(value)
        sources = code.sources(code.variable(value)) if is_a_variable else []
    if not (sources or definitions(code, value)):
        yield value
    for source in sources:
        yield from _unseen_functions(code, source, seen)


def _may_mix_elements(code: Code, node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return not (ELEMENTWISE.match(code.library(node.func)) or definitions(code, node.func))
    is_a_product = isinstance(getattr(node, "op", None), ast.MatMult)
    return is_a_product or isinstance(node, ast.Subscript) or getattr(node, "attr", "") in ("T", "mT")
