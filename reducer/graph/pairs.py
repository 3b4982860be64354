"""Guesses that are particular to a timed pair, whose results must go on agreeing."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from reducer.graph.cuts import twins
from reducer.graph.model import Block, Graph, Kind, Op, Type, Value
from reducer.graph.remove import without
from reducer.graph.weights import is_repeated


def with_shared_stacks(graph: Graph) -> Graph:
    """Where one function takes a list of arrays and the other their stack, both get the stack."""
    if len(graph.functions) == 1:
        return graph
    inputs = dict.fromkeys(value for function in graph.functions for value in function.free)
    wanted = {value: Type((*value.type.lists, *value.type.shape), value.type.dtype) for value in inputs}
    # Which list goes with which stack is not known, so one of each type serves for all.
    stacks = {value.type: value for value in inputs if any(v.type.lists and wanted[v] == value.type for v in inputs)}
    same = {value: stacks[value.type] for value in inputs if value.type in stacks}

    def shared(function: Block) -> Block:
        lists = {v: Value(v.type) for v in function.free if len(v.type.lists) == 1 and wanted[v] in stacks}
        unstacking = [Op(Kind.PLAIN, (stacks[wanted[old]],), (new,), "list($0)") for old, new in lists.items()]
        return replace(function, ops=(*unstacking, *function.substituted(same | lists).ops))

    follows = {**graph.follows, **{kind.shape[0]: (kind.shape[0], 1) for kind in stacks}}
    return replace(graph, functions=tuple(map(shared, graph.functions)), follows=follows)


def differences(graph: Graph) -> Graph:
    """Without the work that both do. In a loop one bounded function stands for it, which stays finite on any input."""
    groups = twins(graph)
    common = {op.key for op in graph.ops if len(groups[op.key]) > 1 and op.kind is Kind.PLAIN}
    bodies = (loop.blocks[0].ops for loop in graph.ops if is_repeated(loop, graph) and loop.carries)
    works = ([op.key for op in ops if op.key in common and op.outputs[0].type.is_float] for ops in bodies)
    last = {key for keys in works for found in keys[-1:] for key in groups[found]}
    return without(replace(graph, functions=tuple(_bounded(f, last) for f in graph.functions)), common)


def _bounded(block: Block, keys: Collection[int]) -> Block:
    def in_place_of(op: Op) -> Iterator[Op]:
        if op.key not in keys:
            yield replace(op, blocks=tuple(_bounded(inner, keys) for inner in op.blocks))
            return
        yield replace(op, outputs=(given := Value(op.outputs[0].type), *op.outputs[1:]))
        yield Op(Kind.PLAIN, (given,), op.outputs[:1], "jnp.tanh($0)", place=op.place, origin=op.origin)

    return replace(block, ops=tuple(new for op in block.ops for new in in_place_of(op)))
