"""Python cannot branch on a traced value or make a number of it. A run shows that only for the lines that it takes."""

import ast
import re
from collections.abc import Iterable, Sequence

from reducer.remedies.soundness.code import Code, Variable
from reducer.remedies.soundness.flow import Flow
from reducer.remedies.soundness.overflow import may_overflow
from reducer.remedies.soundness.reach import reached

NEEDS_A_VALUE = re.compile(r"builtins\.(int|float|bool|complex|range|str|repr|format|hash|isinstance|type)$|c?math\.")
MAY_NEED_A_VALUE = re.compile(r"builtins\.(min|max|sorted|round|any|all|hasattr|getattr)$|(numpy|scipy|itertools)\.")
# JAX's functions whose every argument, or all but the first, may be a size.
MAKES_A_SHAPE = frozenset("zeros ones empty full eye identity arange linspace tri".split())
TAKES_A_SHAPE = frozenset(
    "reshape broadcast_to tile repeat pad split top_k one_hot swapaxes moveaxis expand_dims squeeze transpose sum mean "
    "concatenate stack normal uniform integer_pow matrix_power dynamic_slice dynamic_slice_in_dim astype".split()
)
SIZE_OPTIONS = frozenset("axis axes shape size length num num_classes num_segments k n dtype keepdims unroll".split())
BRANCHES = (ast.If, ast.IfExp, ast.While, ast.For, ast.BoolOp, ast.Try, ast.Match, ast.comprehension)


def needs_concrete_value(code: Code, root: ast.AST, variables: Iterable[Variable]) -> str:
    """Objects if `root`, or anything that it calls, may use the value of one of these variables in Python."""
    parts = reached(code, root)
    flow = Flow(code, parts, variables)
    for node in flow.nodes:
        needed = _surely_needed(code, node)
        if any(map(flow.reaches, doubtful := _perhaps_needed(code, node))) and _may_be_skipped(code, node, parts):
            needed += doubtful  # on a line that always runs, the run will tell
        if value := next(filter(flow.reaches, needed), None):
            return f"{code.cite(value)} needs a value in Python that would then be traced"
    return may_overflow(code, flow)


def parameters_of(code: Code, function: ast.AST) -> list[Variable]:
    """But for `self`."""
    signature = getattr(function, "args", None)
    found = ast.iter_child_nodes(signature) if isinstance(signature, ast.arguments) else ()
    return [code.variable(each) for each in found if isinstance(each, ast.arg) and each is not code.receiver(function)]


def _surely_needed(code: Code, node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.If() | ast.IfExp() | ast.While() | ast.Assert():
            return [node.test]
        case ast.comprehension():
            return list(node.ifs)
        case ast.Match():
            return [node.subject]
        case ast.BoolOp():
            return node.values[:-1]
        case ast.UnaryOp(op=ast.Not()):
            return [node.operand]
        case ast.FormattedValue():
            return [node.value]
        case ast.Slice():
            return list(filter(None, [node.lower, node.upper, node.step]))
        case ast.Call(func=ast.Attribute(attr="item" | "tolist" | "is_integer" | "bit_length", value=value)):
            return [value]
        case ast.Call() if NEEDS_A_VALUE.match(code.library(node.func)):
            return list(node.args)
    return []


def _perhaps_needed(code: Code, node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Subscript() if getattr(node.value, "attr", "") != "at":
            return [node.slice]  # of a list or a NumPy array; or a mask
        case ast.BinOp(left=ast.List() | ast.Tuple(), op=ast.Mult()):
            return [node.right]
        case ast.Call():
            library, name = code.library(node.func), getattr(node.func, "attr", getattr(node.func, "id", ""))
            options = [keyword.value for keyword in node.keywords if keyword.arg in SIZE_OPTIONS]
            if MAY_NEED_A_VALUE.match(library) or name in MAKES_A_SHAPE:
                return [*node.args, *options]
            sizes = node.args[1:] if library else node.args
            return [*sizes, *options] if name in TAKES_A_SHAPE else options
    return []


def _may_be_skipped(code: Code, node: ast.AST, parts: Sequence[ast.AST]) -> bool:
    """If a function on the way to it has a branch, or a loop that may have no rounds."""
    on_the_way = (part for part in parts if code.is_inside(node, *reached(code, part)))
    return any(isinstance(each, BRANCHES) for part in on_the_way for each in ast.walk(part))
