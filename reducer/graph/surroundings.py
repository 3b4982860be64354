"""What must stay with some operations, so that they go on doing what they did."""

from collections.abc import Collection, Iterator

from reducer.graph.cuts import twins
from reducer.graph.model import Block, Graph, Kind, Op, Value
from reducer.graph.remove import without

# These change what XLA is given for the operations inside them. Others only say when, or how often, those run.
REWRITING = (Kind.DERIVATIVE, Kind.JVP, Kind.VJP, Kind.VMAP, Kind.SHARD_MAP, Kind.LOOP, Kind.RECURSION)


def wrappers_around(graph: Graph, ops: Collection[Op]) -> set[Op]:
    return {outer for outer in graph.ops if outer.blocks and any(inner in ops for inner in outer.walk())}


def wrappers_that_matter(graph: Graph, ops: set[Op]) -> set[Op]:
    """Those that rewrite the operations, that stand between them, or whose carry they update."""
    found, around = set[Op](), wrappers_around(graph, ops)
    for function in graph.functions:
        own = ops.intersection(function.walk())
        for outer in around.intersection(function.walk()):
            is_between = not own.issubset(outer.walk())
            if outer.kind in REWRITING or is_between or updates_a_carry(ops, outer):
                found.add(outer)
    return found


def updates_a_carry(ops: set[Op], loop: Op) -> bool:
    body = loop.blocks[-1]
    made = {value for op in body.ops if op in ops and not op.blocks for value in op.outputs}
    return not made.isdisjoint(body.results[: loop.carries])


def neighbours(graph: Graph, ops: set[Op]) -> set[Op]:
    """Those that make what these read, or read what these make."""
    read, made = {value for op in ops for value in op.inputs}, {value for op in ops for value in op.outputs}
    plain = (op for op in graph.ops if op.kind is Kind.PLAIN)
    return {op for op in plain if not read.isdisjoint(op.outputs) or not made.isdisjoint(op.inputs)}


def unshared(graph: Graph) -> set[Op]:
    """What only one function of a pair does."""
    groups = twins(graph)
    return {op for op in graph.ops if len(groups[op.key]) == 1 and op.kind is Kind.PLAIN}


def counterparts(graph: Graph, ops: set[Op]) -> set[Op]:
    """Where the other function of a pair has none of these: its like operations, or else all that is its own."""

    def form(op: Op) -> object:
        return op.text, *(value.type for value in (*op.inputs, *op.outputs))

    found, forms = set[Op](), {form(op) for op in ops if op.kind is Kind.PLAIN}
    for function in graph.functions:
        if ops.isdisjoint(function.walk()):
            alike = {op for op in function.walk() if form(op) in forms}
            found |= alike if set(map(form, alike)) == forms else unshared(graph).intersection(function.walk())
    return found


def only(graph: Graph, ops: set[Op], wrappers: set[Op]) -> Graph:
    """These operations in these wrappers, returning only what comes of them."""
    groups, kept = twins(graph), ops | wrappers
    closed = {op for outer in wrappers if not outer.passes_on_sinks for op in outer.walk()}
    for outer in wrappers & closed:
        kept.update(op for block in outer.blocks for op in _way_out(block, ops))
    keys = {key for op in kept for key in groups[op.key]}
    keys |= {op.key for op in graph.ops if op.kind in (Kind.SINK, Kind.RECURSE)}
    graph = without(graph, {op.key for op in graph.ops} - keys)
    sources, derived = {key for op in ops for key in groups[op.key]}, set[Value]()
    for function in graph.functions:
        _follow(function, sources, derived)
    return without(graph, {op.key for op in graph.ops if op.kind is Kind.SINK and op.inputs[0] not in derived})


def _way_out(block: Block, ops: set[Op]) -> Iterator[Op]:
    """The shortest chain from the last of these operations to a result. In a branch, nothing else keeps them alive."""
    chains: dict[Value, tuple[Op, ...]] = {}
    for op in block.ops:
        if not ops.isdisjoint(op.walk()):
            chains = dict.fromkeys(op.outputs, ())
        elif reaching := [chains[value] for value in op.uses if value in chains]:
            chains |= dict.fromkeys(op.outputs, (*min(reaching, key=len), op))
    for op in min((chains[value] for value in block.results if value in chains), key=len, default=()):
        yield from op.walk()


def _follow(block: Block, sources: Collection[int], derived: set[Value]) -> None:
    """Adds the values that come of the plain operations with these keys."""
    for op in block.ops:
        if not op.blocks:
            if op.key in sources or not derived.isdisjoint(op.inputs):
                derived.update(op.outputs)
            continue
        for inner in op.blocks:
            derived.update(p for p, given in zip(inner.parameters, op.inputs, strict=False) if given in derived)
            _follow(inner, sources, derived)
        bodies = op.blocks[-1:] if op.kind is Kind.WHILE else op.blocks
        # A derivative for a parameter comes of the whole block.
        is_touched = any(not derived.isdisjoint(body.results) for body in bodies)
        for (side, i), output in zip(op.ties[1], op.outputs, strict=True):
            if is_touched if side == "P" else any(body.results[i] in derived for body in bodies):
                derived.add(output)
