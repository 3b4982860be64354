"""Removes whatever no result depends on, down to single carries and single outputs of branches."""

from __future__ import annotations

from collections.abc import Iterable

from .graph import Block, Op, Value

_PRUNED_BY_OUTPUT = {"scan", "while", "cond", "jit", "checkpoint"}


def prune(block: Block) -> None:
    live = _live_values(block, block.results)
    block.ops = [op for op in block.ops if not live.isdisjoint(op.outputs)]
    for op in block.ops:
        if op.name in _PRUNED_BY_OUTPUT:
            _narrow(op, live)
        for nested in op.blocks:
            prune(nested)


def _live_values(block: Block, results: Iterable[Value]) -> set[Value]:
    live = set(results)
    for op in reversed(block.ops):
        if live.isdisjoint(op.outputs):
            continue
        if op.name in _PRUNED_BY_OUTPUT:
            inputs, _, inside = _needed(op, live)
            live.update(inside, (op.inputs[i] for i in inputs))
        else:
            live.update(op.inputs, *(_live_values(nested, nested.results) for nested in op.blocks))
    return live


def _bodies(op: Op) -> list[Block]:
    """The blocks whose results line up with the op's outputs."""
    return op.blocks[1:] if op.name == "while" else op.blocks


def _needed(op: Op, live: set[Value]) -> tuple[list[int], list[int], set[Value]]:
    """The positions of the inputs and outputs that must stay, and the values that are live inside."""
    outputs = {i for i, output in enumerate(op.outputs) if output in live}
    inside = _live_values(op.blocks[0], op.blocks[0].results) if op.name == "while" else set()
    pending = outputs
    while True:
        for body in _bodies(op):
            inside |= _live_values(body, (body.results[i] for i in pending))
        inputs = {i for block in op.blocks for i, parameter in enumerate(block.parameters) if parameter in inside}
        # A carry that is read must also be written, which can bring more of the body to life.
        carries = set(range(op.params.get("carries", 0)))
        pending = (inputs & carries) - outputs
        outputs = outputs | pending
        if not pending:
            return [0] if op.name == "cond" else sorted(inputs | (outputs & carries)), sorted(outputs), inside


def _narrow(op: Op, live: set[Value]) -> None:
    inputs, outputs, _ = _needed(op, live)
    op.inputs, op.outputs = [op.inputs[i] for i in inputs], [op.outputs[i] for i in outputs]
    for body in _bodies(op):
        body.results = [body.results[i] for i in outputs]
    if op.name != "cond":
        for block in op.blocks:
            block.parameters = [block.parameters[i] for i in inputs]
    if "carries" in op.params:
        op.params["carries"] = sum(i < op.params["carries"] for i in outputs)
