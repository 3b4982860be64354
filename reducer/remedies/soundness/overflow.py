"""Python's whole numbers have no limit. A traced one wraps around at 32 bits, which a short run does not show."""

import ast

from reducer.remedies.soundness.code import Code, Variable
from reducer.remedies.soundness.flow import Flow

LIMIT = 2**31
# What a counter may come to in a real run, however short the measured one was.
MANY_ROUNDS = 10**6
COUNTERS = ("builtins.range", "builtins.enumerate", "itertools.count")


def may_overflow(code: Code, flow: Flow) -> str:
    """Objects if a whole number that is computed from a traced counter may outgrow its type."""
    inside, known = set(flow.nodes), dict[Variable, int]()

    def largest(value: ast.AST) -> int:
        """0 unless it is known to be a whole number of Python's."""
        match value:
            case ast.Constant(value=int(number)):
                return abs(number)
            case ast.Call() if code.library(value.func) in COUNTERS and value not in inside:
                return MANY_ROUNDS
            case ast.Name() | ast.Attribute():
                return largest_in(code.variable(value))
            case ast.BinOp(left, operator, right):
                return _combined(operator, largest(left), largest(right))
        return 0

    def largest_in(variable: Variable) -> int:
        if variable not in known:
            known[variable] = 0  # for a value that is computed from itself
            figure = max(map(largest, code.sources(variable)), default=0)
            steps = (each for each in code.bindings[variable] if isinstance(code.parent(each), ast.AugAssign))
            is_counted_up = figure > 0 and any(each not in inside for each in steps)
            known[variable] = min(LIMIT, max(figure, MANY_ROUNDS) if is_counted_up else figure)
        return known[variable]

    for node in flow.nodes:
        if isinstance(node, ast.BinOp) and flow.reaches(node) and largest(node) >= LIMIT:
            return f"{code.cite(node)} would be computed in 32 bits, and may overflow in a longer run"
    return ""


def _combined(operator: ast.operator, left: int, right: int) -> int:
    match operator if left and right else None:
        case ast.Add() | ast.Sub():
            return left + right
        case ast.Mult():
            return left * right
        case ast.Pow():
            return min(left, LIMIT) ** min(right, LIMIT.bit_length())
        case ast.LShift():
            return left << min(right, LIMIT.bit_length())
        case ast.FloorDiv():
            return max(1, left // right)
        case ast.Mod():
            return right
    return 0
