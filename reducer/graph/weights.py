"""A guess at each operation's part of the cost. It decides what is tried first."""

import math
from collections.abc import Iterator

from oracles.gauges.compiling import BYTES_PER_OPERATION
from reducer.graph.model import COUNTED, Block, Graph, Kind, Op, Value

BYTES_PER_ELEMENT = 4
# Running one operation takes about as long as this many of its elements do.
ELEMENTS_PER_OPERATION = 100
# A backward pass, or a tangent, has about two operations for each that is differentiated.
DIFFERENTIATED = 3


def weights(graph: Graph) -> Iterator[tuple[Op, float, tuple[Op, ...]]]:
    """Each operation, its weight, and those that it is inside."""

    def walk(block: Block, times: float, around: tuple[Op, ...]) -> Iterator[tuple[Op, float, tuple[Op, ...]]]:
        for op in block.ops:
            yield op, times * (op.kind is not Kind.SINK) * (1 + (0 if op.blocks else bulk(op, graph))), around
            for inner in op.blocks:
                yield from walk(inner, times * multiplies(op, graph), (*around, op))

    for function in graph.functions:
        yield from walk(function, 1.0, ())


def cheapest_branch(cond: Op) -> int:
    costs = [sum(weight for _, weight, _ in weights(Graph((branch,)))) for branch in cond.blocks]
    return costs.index(min(costs))


def bulk(op: Op, graph: Graph) -> float:
    """What its arrays add to its cost, in operations."""
    if graph.calls:
        return max(map(_elements, (*op.inputs, *op.outputs)), default=0) / ELEMENTS_PER_OPERATION
    constants = [value for value in op.inputs if value.input and value.input.constant]
    return sum(map(_elements, constants)) * BYTES_PER_ELEMENT / BYTES_PER_OPERATION


def _elements(value: Value) -> int:
    return math.prod(value.type.shape)


def multiplies(op: Op, graph: Graph) -> float:
    """How many times over the cost of what is inside it counts."""
    if op.kind in (Kind.DERIVATIVE, Kind.JVP, Kind.VJP):
        return DIFFERENTIATED
    if op.kind is Kind.RECURSION:
        return sum(inner.kind is Kind.RECURSE for inner in op.walk()) ** op.length or 1
    return max(1, op.length) if is_repeated(op, graph) else 1


def is_repeated(op: Op, graph: Graph) -> bool:
    """Whether the cost of what is inside it grows with its length."""
    return bool(op.length) and (op.kind in COUNTED or bool(graph.calls) or "unroll=True" in op.text)
