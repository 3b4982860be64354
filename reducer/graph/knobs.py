"""Guesses at the number that drives a graph's cost."""

import re
from collections import defaultdict
from collections.abc import Iterator

from reducer.editing.knobs import DISTINCTIVE
from reducer.graph.model import COUNTED, Graph, Kind, Knob, Op
from reducer.graph.weights import bulk, is_repeated, weights
from reducer.program.knob import spelled

NAME = "n"
WHOLE_NUMBER = re.compile(r"(?<![\w.$])(?<![eE][-+])\d+(?![\w.])")


def knobs(graph: Graph) -> Iterator[Knob]:
    """The likeliest first: the counts of the loops, and the dimensions, that most of the weight lies in."""
    scores: dict[tuple[int, bool], float] = defaultdict(float)
    for op, weight, around in weights(graph):
        scores[graph.calls, True] += 2 * weight
        for outer in around:
            # A count leaves the shapes alone, so it is the safer number to turn.
            scores[outer.length, outer.kind in COUNTED] += 2 * weight * is_repeated(outer, graph)
        if not op.blocks and (count := _listed(op, graph)):
            scores[count, True] += 2 * weight * count
        if not op.blocks and bulk(op, graph) > 1:
            for size in {size for value in (*op.inputs, *op.outputs) for size in value.type.shape}:
                scores[size, False] += weight
    counts = {op.length for op in graph.ops if op.kind in COUNTED} | {graph.calls}
    counts |= {_listed(op, graph) for op in graph.ops if not op.blocks}
    sizes = {size for op in graph.ops for value in (*op.inputs, *op.outputs) for size in value.type.shape}
    for value, is_count in sorted(scores, key=lambda key: (-scores[key], -key[0])):
        if value > 1 and scores[value, is_count]:
            yield from _of_a_count(value, counts, graph) if is_count else _of_a_dimension(value, sizes, counts)


def _listed(op: Op, graph: Graph) -> int:
    """How many parts it splits an array into, or joins."""
    lengths = [value.type.lists[0] for value in (*op.inputs, *op.outputs) if value.type.lists]
    lengths += map(int, re.findall(r"\[\$0\] \* (\d+)", op.text))
    is_item = op.kind is Kind.SINK or op.text.startswith("$0[")
    return 0 if is_item else next((n for n in lengths if graph.follows.get(n) == (n, 1)), 0)


def _of_a_count(value: int, counts: set[int], graph: Graph) -> Iterator[Knob]:
    """Other loops over the same things may have lost their first or last round, or have several for each."""
    factors = {
        count: k for count in counts if (k := round(count / value)) and abs(count - k * value) <= k and count > 1
    }
    related = {count: spelled(NAME, factor, 0) for count, factor in factors.items()}
    dimensions = {
        size: spelled(NAME, step * factors[count], max(0, size - step * factors[count] * value))
        for size, (count, step) in graph.follows.items()
        if count in factors
    }
    if dimensions:
        yield Knob(value, related, dimensions)
    # The count of a split cannot change without the dimension that is split.
    if value == graph.calls or any(op.kind in COUNTED and op.length == value for op in graph.ops):
        yield Knob(value, related)


def _of_a_dimension(value: int, sizes: set[int], counts: set[int]) -> Iterator[Knob]:
    same = {value: NAME} if value in counts else {}
    if value >= DISTINCTIVE:
        multiples = {size: spelled(NAME, size // value, 0) for size in sizes if size > value and not size % value}
        neighbours = {size: spelled(NAME, 1, size - value) for size in sizes if abs(size - value) == 1}
        if multiples or neighbours:
            yield Knob(value, same, {value: NAME, **multiples, **neighbours})
    yield Knob(value, same, {value: NAME})
