"""A loop for a computation that has none, and whose cost is that of compiling many different operations."""

from collections import Counter
from dataclasses import replace

from oracles.gauges.compiling import REPEATED
from oracles.reading import MOST
from reducer.graph.knobs import COUNTED, NAME
from reducer.graph.model import ROUND, Block, Graph, Kind, Knob, Op, Value
from reducer.graph.repeats import NUMBER


def hides_a_loop(graph: Graph) -> bool:
    """Most of it was made by the same lines again and again, though not alike enough to be rolled."""
    rounds = Counter((op.site, NUMBER.sub("#", op.text)) for op in graph.ops if op.site)
    return sum(count for count in rounds.values() if count >= REPEATED) > MOST * rounds.total()


def repeated(graph: Graph, count: int) -> Graph:
    """All of it, `count` times, which is the knob. XLA compiles equal kernels once, so each has another batch size."""
    (function,) = graph.functions
    arguments = [v for v in function.free if v.input and not v.input.constant and not v.type.dtype.startswith("key")]
    lanes = tuple(Value(value.type) for value in arguments)
    batches = tuple(Value(value.type._replace(shape=(ROUND, *value.type.shape))) for value in arguments)
    body = replace(function.substituted(dict(zip(arguments, lanes, strict=True))), parameters=lanes)
    mapped = Op(Kind.VMAP, batches, blocks=(body,), length=ROUND, in_axes=("0",) * len(lanes))
    # In its types, the loop has a count that no other has.
    own = 1 + max((op.length for op in graph.ops if op.kind in COUNTED), default=count)
    lists = tuple(Value(batch.type.listed(own), given.input) for batch, given in zip(batches, arguments, strict=True))
    loop = Op(Kind.LOOP, lists, blocks=(Block(batches, (mapped,)),), length=own)
    return replace(graph, functions=(Block((), (loop,)),), knob=Knob(count, {own: NAME}))
