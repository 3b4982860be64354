"""Modules of flax and haiku keep state out of sight, which a plain `scan` would not carry from round to round."""

import ast
import re
from collections.abc import Sequence

from reducer.remedies.rolling.items import added_to
from reducer.remedies.rolling.loop import names_in
from reducer.remedies.soundness.code import Code
from reducer.remedies.soundness.effects import python_effect
from reducer.remedies.soundness.reach import callees, definitions, is_class, reached

# These libraries keep weights and random keys out of sight, and hand out new ones at each call.
HIDDEN_STATE = re.compile(r"(flax\.linen|haiku)\.(\w+\.)*([A-Z]\w*|[gs]et_(parameter|state)|next_rng_keys?)$")
HIDDEN_BY_A_METHOD = ("self.param", "self.make_rng", "self.variable", "self.sow")
HOLD_MODULES = ("flax.", "haiku.", "builtins.", "functools.partial")
# An nnx module shows its weights, but any other than these may draw keys or update statistics when it is called.
NNX_WITH_STATE = re.compile(
    r"flax\.nnx\.(?!(Linear\w*|Conv\w*|Embed|Einsum|(Layer|RMS|Group)Norm|Param|Sequential|List|Dict|Module)$)[A-Z]"
)


def hidden_state(code: Code, loop: ast.AST, header: ast.For | ast.comprehension) -> str:
    calls = [node for part in reached(code, loop) for node in ast.walk(part) if isinstance(node, ast.Call)]
    # What `apply` runs is handed its weights and keys.
    applied = (each for node in calls if _is_apply(code, node.func) for each in callees(code, node.func))
    pure = [part for function in applied for part in reached(code, function) if not code.is_inside(loop, part)]
    for node in calls:
        if not code.is_inside(node, *pure) and _has_hidden_state(code, node.func, set()):
            return (
                f"{code.cite(node)} may take new weights or keys in each round, and would take them only once; "
                "the library's own `scan`, such as `nn.scan`, `nnx.scan` or `hk.layer_stack`, keeps them apart"
            )
    # Once an item is a parameter, the source no longer tells what a call of it runs.
    for node in (node for node in ast.walk(loop) if isinstance(node, ast.Call)):
        if names_in([node.func]) & names_in([header.target]) and (effect := python_effect(code, node)):
            return f"{effect}, and not in each round"
    return ""


def _is_apply(code: Code, called: ast.expr) -> bool:
    return getattr(called, "attr", "") in ("apply", "apply_fn") and not definitions(code, called)


def _has_hidden_state(code: Code, called: ast.AST, seen: set[ast.AST]) -> bool:
    """Of the function, class or object, wherever it was made."""
    if name := code.library(called):
        return bool(HIDDEN_STATE.match(name) or NNX_WITH_STATE.match(name))
    if called in seen:
        return False
    seen.add(called)
    onward: Sequence[ast.AST] = ()
    match called:
        case ast.Name() | ast.Attribute():
            if ast.unparse(called) in HIDDEN_BY_A_METHOD or "rngs" in ast.unparse(called).split("."):
                return True
            variable = code.variable(called)
            bindings = code.bindings[variable]
            bases = [base for each in bindings for base in getattr(each, "bases", ())]
            types = [field.annotation for field in map(code.parent, bindings) if isinstance(field, ast.AnnAssign)]
            onward = [*bases, *types, *code.sources(variable), *added_to(code, called)]
            if isinstance(called, ast.Attribute) and not onward and not bindings and not _is_apply(code, called):
                onward = [called.value]  # a library's method, as in `rngs.dropout()`
        case ast.Call(function, arguments) if code.library(function).startswith(HOLD_MODULES):
            onward = [function, *arguments]
        case ast.Call(function) if is_class(code, function):
            onward = [function]
        case ast.Subscript(part) | ast.Starred(part) | ast.ListComp(part) | ast.DictComp(value=part):
            onward = [part]
        case ast.List(parts) | ast.Tuple(parts):
            onward = parts
        case ast.IfExp(_, one, other) | ast.BinOp(one, _, other):
            onward = [one, other]
    return any(_has_hidden_state(code, each, seen) for each in onward)
