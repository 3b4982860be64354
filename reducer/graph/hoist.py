"""The first, large guess at what of a graph matters."""

from collections import Counter
from collections.abc import Collection, Iterator

from reducer.graph import surroundings
from reducer.graph.model import Graph, Kind, Op
from reducer.graph.pairs import differences
from reducer.graph.remove import without
from reducer.graph.weights import multiplies, weights

# A loop or derivative is worth trying alone if it has this share of the graph's weight.
HOISTED_SHARE = 0.25
# A loop stands for all of a derivative if it has this share of its weight.
LAYERS_SHARE = 0.5
# How many steps along the flow of data a near neighbour may be.
NEAR = 2


def hoisted(graph: Graph) -> Graph | None:
    """The heaviest loop or derivative as the whole program. Of a pair, what sets the two functions apart."""
    if len(graph.functions) > 1:
        return differences(graph)
    inside, total = Counter[Op](), 0.0
    for _, weight, around in weights(graph):
        inside.update({outer: weight for outer in around if multiplies(outer, graph) > 1})
        total += weight
    heaviest = max(inside, key=inside.__getitem__, default=None)
    if heaviest is None or inside[heaviest] < HOISTED_SHARE * total:
        return None
    kept = set(heaviest.walk())
    if heaviest.text == "grad":
        # A model's first and last layers cost the same at any depth, which hides how the rest grows.
        least = LAYERS_SHARE * inside[heaviest]
        loops = (op for op in heaviest.blocks[0].ops if op.kind is Kind.LOOP and inside[op] > least)
        kept = next(({heaviest, *loop.walk()} for loop in loops), kept)
    # Random numbers are inputs like any other, and making them has a large cost of its own.
    kept = {op for op in kept if "jax.random." not in op.text}
    # What the computation is spread over is no mere wrapper.
    return without(graph, {op.key for op in graph.ops if op not in kept and op.kind not in (Kind.SINK, Kind.SHARD_MAP)})


def around_lines(graph: Graph, lines: Collection[tuple[str, int]]) -> Iterator[Graph]:
    """Up to three guesses at what a finding on these lines needs, the smallest first."""
    marked = {op for op in graph.ops if op.origin in lines and op.kind is not Kind.SINK}
    if not marked:
        return
    core = marked.union(*(op.walk() for op in marked if not _is_narrowed(op, marked)))
    core |= surroundings.counterparts(graph, core)
    innermost = [op for op in marked if not any(o.blocks and o is not op for o in marked.intersection(op.walk()))]
    filled = core.union(*(op.walk() for op in innermost))
    near = filled | surroundings.unshared(graph) if len(graph.functions) > 1 else set(filled)
    for _ in range(NEAR):
        near |= surroundings.neighbours(graph, near)
    guesses = (
        (core, surroundings.wrappers_that_matter(graph, core)),
        (filled, surroundings.wrappers_around(graph, filled)),
        (near, surroundings.wrappers_around(graph, near)),
    )
    seen = set[frozenset[int]]()
    for ops, wrappers in guesses:
        guess = surroundings.only(graph, ops, wrappers)
        keys = frozenset(op.key for op in guess.ops if op.origin)
        if keys not in seen and all(function.ops for function in guess.functions):
            seen.add(keys)
            yield guess


def _is_narrowed(wrapper: Op, marked: set[Op]) -> bool:
    """Another of the lines says which part of it matters. A loop that is left with nothing to carry is no loop."""
    inside = {op for op in marked.intersection(wrapper.walk()) if op.origin != wrapper.origin}
    return surroundings.updates_a_carry(inside, wrapper) if wrapper.carries else bool(inside)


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
