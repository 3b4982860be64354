"""The first, large guess at what of a graph matters."""

from collections import Counter
from collections.abc import Iterator

from oracles.gauges.base import GROWTH
from oracles.reading import MOST
from reducer.graph.model import Graph, Kind, Op
from reducer.graph.pairs import differences
from reducer.graph.remove import without
from reducer.graph.weights import multiplies, weights


def hoisted(graph: Graph) -> Graph | None:
    """The heaviest loop or derivative as the whole program. Of a pair, what sets the two functions apart."""
    if len(graph.functions) > 1:
        return differences(graph)
    inside, total = Counter[Op](), 0.0
    for _, weight, around in weights(graph):
        inside.update({outer: weight for outer in around if multiplies(outer, graph) > 1})
        total += weight
    heaviest = max(inside, key=inside.__getitem__, default=None)
    if heaviest is None or GROWTH * inside[heaviest] < total:
        return None
    kept = set(heaviest.walk())
    if heaviest.text == "grad":
        # A model's first and last layers cost the same at any depth, which hides how the rest grows.
        loops = (op for op in heaviest.blocks[0].ops if op.kind is Kind.LOOP and inside[op] > MOST * inside[heaviest])
        kept = next(({heaviest, *loop.walk()} for loop in loops), kept)
    # Random numbers are inputs like any other, and making them has a large cost of its own.
    kept = {op for op in kept if "jax.random." not in op.text}
    # What the computation is spread over is no mere wrapper.
    return without(graph, {op.key for op in graph.ops if op not in kept and op.kind not in (Kind.SINK, Kind.SHARD_MAP)})


def around_the_suspect(graph: Graph) -> Iterator[Graph]:
    """Its operations in their wrappers, with ever more of those before and after them. The last is the whole."""
    ops, reach = graph.ops, 0
    first = next((position for position, op in enumerate(ops) if op.place == graph.suspect and not op.blocks), None)
    while first is not None and reach < len(ops):
        last = next((i for i in range(first, len(ops)) if ops[i].place != graph.suspect), len(ops))
        near = set(ops[max(0, first - reach) : last + reach])
        kept = {op.key for op in ops if op.kind is Kind.SINK or not near.isdisjoint(op.walk())}
        yield without(graph, {op.key for op in ops} - kept)
        reach = 3 * reach + 1
    yield graph
