"""Removes whatever no sink depends on, down to single carries, parameters and results."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TypeVar

from reducer.graph.model import Block, Graph, Kind, Op, Value, link

T = TypeVar("T")


def pruned(graph: Graph) -> Graph:
    """It may leave links, where a transformation had nothing left to do."""
    return replace(graph, functions=tuple(_block(function, (), True) for function in graph.functions))


def _block(block: Block, kept: Collection[int], may_sink: bool) -> Block:
    """With the results at these positions."""
    results = _only(block.results, kept)
    live, ops = set(results), list[Op]()
    for op in reversed(block.ops):
        if may_sink and op.sinks or not live.isdisjoint(op.outputs):
            for new in reversed(_narrowed(op, live, may_sink and op.passes_on_sinks) if op.blocks else [op]):
                if new.sinks or not live.isdisjoint(new.outputs):
                    ops.append(new)
                    live.update(new.uses)
    return Block(block.parameters, tuple(reversed(ops)), results)


def _narrowed(op: Op, live: set[Value], may_sink: bool) -> list[Op]:
    ins, outs = op.ties
    ties = {tie for tie, output in zip(outs, op.outputs, strict=True) if output in live}
    results, derivatives = ({i for side, i in ties if side == wanted} for wanted in "RP")
    if op.kind is Kind.DERIVATIVE and not derivatives:
        return _inlined(op, _block(op.blocks[0], results, may_sink), results)
    if op.kind in (Kind.VJP, Kind.RECURSION):
        results = set(range(len(op.blocks[0].results)))
    results |= {0} if op.kind is Kind.DERIVATIVE else set()
    while True:
        blocks = [_block(block, results, may_sink) for block in op.blocks]
        if op.kind is Kind.WHILE:
            blocks[0] = _block(op.blocks[0], {0}, False)
        used = {i for block in blocks for i in _used_parameters(block)}
        # A carry that is read must also be written, which can bring more of the body to life.
        if not (pending := {i for i in used if i < op.carries} - results):
            break
        results |= pending
    parameters, links = used | {i for i in results if i < op.carries}, list[Op]()
    if op.kind in (Kind.DERIVATIVE, Kind.VJP):
        # A parameter whose derivative nobody reads is closed over, and the derivative of an unused one is no work.
        blocks = [blocks[0].substituted({op.blocks[0].parameters[i]: op.inputs[i] for i in used - derivatives})]
        void = {("P", i) for i in derivatives - used}
        parameters, links = used & derivatives, [link(v) for t, v in zip(outs, op.outputs, strict=True) if t in void]
    if op.kind is Kind.RECURSION:
        parameters = set(range(len(op.inputs)))
    if op.kind in (Kind.VMAP, Kind.JVP, Kind.DERIVATIVE) and not parameters:
        parameters, links = {0}, [new for new in links if new.outputs[0] is not op.outputs[-len(op.inputs)]]
    kept = {*(("P", i) for i in parameters), *(("R", i) for i in results)}
    narrowed = replace(
        op,
        inputs=tuple(v for tie, v in zip(ins, op.inputs, strict=True) if tie in kept) if ins else op.inputs,
        outputs=tuple(v for tie, v in zip(outs, op.outputs, strict=True) if tie in kept),
        blocks=tuple(replace(block, parameters=_only(block.parameters, parameters)) for block in blocks),
        carries=sum(i < op.carries for i in results),
        in_axes=_only(op.in_axes, parameters),
        out_axes=_only(op.out_axes, results),
    )
    return [narrowed, *links]


def _used_parameters(block: Block) -> list[int]:
    used = set(replace(block, parameters=()).free)
    return [i for i, parameter in enumerate(block.parameters) if parameter in used]


def _inlined(op: Op, block: Block, results: Collection[int]) -> list[Op]:
    block = block.substituted(dict(zip(block.parameters, op.inputs, strict=True)))
    return [*block.ops, *map(link, _only(op.outputs, results), block.results)]


def _only(items: Sequence[T], positions: Collection[int]) -> tuple[T, ...]:
    return tuple(item for position, item in enumerate(items) if position in positions)
