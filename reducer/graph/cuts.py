"""The sets of operations that are worth trying to remove."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from reducer.graph.model import Graph, Kind, Op
from reducer.graph.weights import multiplies, weights

# How many places a stretch of each length is tried at.
MOST_PLACES = 24
# How many operations a slowdown is taken to need, and the share of those that the weights do not point to.
ESSENTIALS, UNFORESEEN = 2, 0.25


def cuts(graph: Graph) -> list[frozenset[int]]:
    """Stretches of every length, the beginnings and ends, each wrapper, and all that is outside one."""
    groups = twins(graph)
    found = (keys for function in graph.functions for keys in _of_a_function(list(function.walk())))
    if graph.compared:
        # What only one of the two has goes by itself, so that it shows if that changes the one's result.
        found = ([key for key in keys if len(groups[key]) > 1 or len(keys) == 1] for keys in found)
    return list(dict.fromkeys(frozenset(twin for key in keys for twin in groups[key]) for keys in found if keys))


def _of_a_function(ops: Sequence[Op]) -> Iterator[list[int]]:
    ends = [position + sum(1 for _ in op.walk()) for position, op in enumerate(ops)]

    def stretch(start: int, stop: int) -> list[int]:
        # A sink is left, to return what the stretch was computed from.
        return [ops[i].key for i in range(start, stop) if ends[i] <= stop and ops[i].kind is not Kind.SINK]

    length = len(ops)
    while length := length // 2:
        step = max(1, length // 2, len(ops) // MOST_PLACES if length > 1 else 1)
        yield from (stretch(start, start + length) for start in range(0, len(ops) - length + 1, step))
    for position in range(0, len(ops), max(1, len(ops) // MOST_PLACES)):
        yield from (stretch(0, position), stretch(position, len(ops)))
    sinks = [op.key for op in ops if op.kind is Kind.SINK]
    yield from ([key] for key in sinks)
    yield from (sinks[: len(sinks) // 2], sinks[len(sinks) // 2 :], sinks[1:], sinks[:-1])
    for start, op in enumerate(ops):
        if op.blocks:
            around = [outer.key for i, outer in enumerate(ops[:start]) if ends[i] > start]
            outside = [key for key in (*stretch(0, start), *stretch(ends[start], len(ops))) if key not in around]
            yield from ([op.key], stretch(start, ends[start]), outside, outside + around, [*outside, *around, op.key])


def twins(graph: Graph) -> dict[int, list[int]]:
    """The two functions of a pair go on agreeing only if they lose the same operations."""
    groups: dict[object, list[int]] = defaultdict(list)
    for function in graph.functions:
        seen = Counter[object]()
        for op in function.walk():
            seen[kind := (op.kind, op.place, op.text, *(value.type for value in (*op.inputs, *op.outputs)))] += 1
            groups[kind, seen[kind]].append(op.key)
    return {key: group for group in groups.values() for key in group}


def chances(graph: Graph) -> dict[int, float]:
    """A first guess, for each operation, at the chance that the slowdown needs it."""
    weighed = list(weights(graph))
    total, shares = sum(weight for _, weight, _ in weighed) or 1.0, defaultdict[int, float](float)
    for op, weight, around in weighed:
        share = (1 - UNFORESEEN) * weight / total + UNFORESEEN * (op.kind is not Kind.SINK) / len(weighed)
        shares[op.key] += share
        for outer in around:
            # A wrapper matters as far as it multiplies the cost of what is inside it.
            shares[outer.key] += share * (1 if multiplies(outer, graph) > 1 else UNFORESEEN**2)
    return {key: 1 - math.exp(-ESSENTIALS * share) for key, share in shares.items()}


def size(graph: Graph) -> int:
    """About the tokens that it takes to write, once values that are used once are nested."""
    inputs = {value for function in graph.functions for value in function.free}
    mentions = sum(len(op.inputs) + sum(len(b.parameters) + len(b.results) for b in op.blocks) for op in graph.ops)
    return 2 * mentions + 4 * len(graph.ops) + 10 * (len(inputs) + sum(len(op.blocks) for op in graph.ops))
