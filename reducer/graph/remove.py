"""The one edit of a graph: remove some operations, and mend what is left so that it is well typed.

A value that is gone and still needed is bypassed, by an earlier one of its type, or else becomes an input. One that
was only returned gives way to the values that it was made from.
"""

import re
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field, replace

from reducer.graph.lineage import ARGUMENT, CONSTANT, FIRST_LEVEL, Lineage
from reducer.graph.model import INDEX, Block, Graph, Input, Kind, Op, Type, Value, sink
from reducer.graph.prune import pruned
from reducer.graph.weights import cheapest_branch

BY_FIRST_AXIS = re.compile(r"""(.*PartitionSpec\(['"]\w['"])(, None)*\)\)""")


def without(graph: Graph, removed: Collection[int] = ()) -> Graph:
    """`removed` are keys. The links that the graph has already are mended as well."""
    while True:
        mender = _Mender(Lineage(removed))
        graph, removed = pruned(replace(graph, functions=tuple(map(mender.function, graph.functions)))), ()
        if not any(op.kind is Kind.LINK for op in graph.ops):
            return graph


@dataclass
class _Frame:
    """An operation whose block is being mended, with the parameters that it gains and the inputs for them."""

    op: Op
    gained: dict[Value, Value] = field(default_factory=dict)

    def outside(self, inside: Type) -> Type | None:
        """What it takes for a parameter of this type; None if a closure serves as well."""
        op = self.op
        if op.kind is Kind.VMAP:
            return inside._replace(shape=(op.length, *inside.shape))
        if op.kind is Kind.LOOP:
            return inside.listed(op.length)
        is_differentiated = op.kind is Kind.DERIVATIVE and op.text != "hessian" and inside.is_float
        return inside if is_differentiated or op.kind in (Kind.JIT, Kind.CHECKPOINT) else None


class _Mender:
    def __init__(self, lineage: Lineage) -> None:
        self.lineage = lineage
        self.needed: set[Value] = set()
        self.returned: set[Value] = set()
        """By a sink that is still there."""
        self.wanted: set[Value] = set()
        """In place of a value that was returned."""
        self.selectors: dict[Value, int] = {}
        """Predicates and indices, each with the number of its cheapest branch."""
        self.stand_ins: dict[Value, Value] = {}
        self.frames: list[_Frame] = []
        self.new_inputs: dict[Hashable, Value] = {}
        self.taken: set[Hashable] = set()
        self.arguments: list[Value] = []

    def function(self, block: Block) -> Block:
        self.arguments = [value for value in block.free if value.input and not value.input.constant]
        block = self.lineage.linked(block)
        self.taken.clear()
        self._demand(block)
        return self._mended(block)

    def _demand(self, block: Block) -> None:
        """Backwards: which values are needed as they are, and which only to keep a computation alive."""
        lineage = self.lineage
        for op in reversed(block.ops):
            if op.kind is Kind.SINK:
                (value,) = op.inputs
                (self.needed if lineage.is_alias(value) else self.returned).add(value)
            elif op.kind is Kind.LINK:
                for output in op.outputs:
                    may_be_bypassed = output not in self.selectors or lineage.is_alias(output)
                    if output in self.needed and may_be_bypassed and (bypass := lineage.bypass(output)):
                        self.stand_ins[output] = bypass
                        self.needed.add(bypass)
                    elif output not in self.needed and self._is_alive(output):
                        self.wanted.update(op.inputs)
            elif op.sinks or any(map(self._is_alive, op.outputs)):
                self.needed.update(op.inputs)
                for inner in op.blocks:
                    self._demand_results(op, inner)
                    self._demand(inner)
                self._note_selectors(op)

    def _note_selectors(self, op: Op) -> None:
        """A costly branch that is taken is honest work. It is a fault only where it costs without being taken."""
        if op.kind is Kind.COND and not op.length:
            self.selectors[op.inputs[0]] = cheapest_branch(op)
        elif op.blocks:
            given = zip(op.blocks[0].parameters, op.inputs, strict=False)
            self.selectors |= {value: self.selectors[inside] for inside, value in given if inside in self.selectors}

    def _is_alive(self, value: Value) -> bool:
        return value in self.needed or value in self.returned or value in self.wanted

    def _demand_results(self, op: Op, block: Block) -> None:
        for i, result in enumerate(block.results):
            if not self._is_given_up(op, i):
                self.needed.add(result)
            elif self._is_alive(op.outputs[i]):
                self.wanted.add(result)

    def _is_given_up(self, op: Op, position: int) -> bool:
        """A result that is lost, and whose type nothing depends on."""
        if not op.passes_on_sinks or position < (op.carries or op.kind is Kind.DERIVATIVE):
            return False
        result = op.blocks[0].results[position]
        return (
            self.lineage.is_lost(result)
            and not self.lineage.is_alias(result)
            and op.outputs[position] not in self.needed
        )

    def _mended(self, block: Block, given_up: Collection[int] = ()) -> Block:
        ops, present, sunk = [], set[Value](), set[Value]()
        for op in block.ops:
            if op.kind is Kind.LINK:
                for output in op.outputs:
                    if output in self.needed and output not in self.stand_ins:
                        self.stand_ins[output] = self._new_input(output, op)
            elif op.kind is Kind.SINK:
                (value,) = op.inputs
                is_there = value in present or self.stand_ins.get(value) in present or not self._is_gone(value)
                if is_there and (value := self.stand_ins.get(value, value)) not in sunk:
                    ops.append(op.substituted(self.stand_ins))
                    sunk.add(value)
            elif op.sinks or any(map(self._is_alive, op.outputs)):
                ops.append(new := self._with_blocks_mended(op) if op.blocks else op.substituted(self.stand_ins))
                present.update(new.outputs)
                ops += [replace(sink(value), place=op.place) for value in new.outputs if self._is_left_over(value)]
        results = (self.stand_ins.get(value, value) for i, value in enumerate(block.results) if i not in given_up)
        return Block(block.parameters, tuple(ops), tuple(results))

    def _is_gone(self, value: Value) -> bool:
        producer = self.lineage.producers.get(value)
        if producer is None or producer.kind is Kind.LINK:
            return producer is not None
        position = producer.outputs.index(value)
        return bool(producer.blocks) and producer.ties[1][position][0] == "R" and self._is_given_up(producer, position)

    def _is_left_over(self, value: Value) -> bool:
        if value not in self.lineage.producers:
            return True  # the derivative for a new parameter
        is_used = value in self.needed or value in self.returned
        return value in self.wanted and not is_used and bool(self.lineage.bits(value))

    def _with_blocks_mended(self, op: Op) -> Op:
        given_up = [i for i in range(len(op.blocks[0].results)) if self._is_given_up(op, i)]
        self.frames.append(_Frame(op))
        blocks = [self._mended(block, given_up) for block in op.blocks]
        gained = self.frames.pop().gained
        derivatives = [Value(value.type) for value in gained if op.kind is Kind.DERIVATIVE]
        return replace(
            op,
            inputs=(*(self.stand_ins.get(value, value) for value in op.inputs), *gained.values()),
            outputs=(*(value for i, value in enumerate(op.outputs) if i not in given_up), *derivatives),
            blocks=tuple(replace(block, parameters=(*block.parameters, *gained)) for block in blocks),
            in_axes=op.in_axes and (*op.in_axes, *["0"] * len(gained)),
            out_axes=tuple(axis for i, axis in enumerate(op.out_axes) if i not in given_up),
        )

    def _likely_sharding(self, kind: Type) -> str:
        """XLA splits a value like the argument that has its batch, and the split may be what makes it costly."""
        for argument in self.arguments:
            split = argument.input and BY_FIRST_AXIS.fullmatch(argument.input.sharding)
            if split and argument.type.shape[:1] == kind.shape[:1]:
                return f"{split[1]}))"
        return ""

    def _new_input(self, lost: Value, producer: Op) -> Value:
        """It is handed in through each block that the lost value varied with, so that it is differentiated too."""
        bits, kind, chain = self.lineage.bits(lost), lost.type, []
        for level, frame in reversed(list(enumerate(self.frames, FIRST_LEVEL))):
            if bits >> level & 1 and lost.type.dtype != INDEX and (outside := frame.outside(kind)):
                chain.append((frame, kind))
                kind = outside
        # The two functions of a pair get the same input for the same operation.
        keys = ((producer.place, kind, count) for count in range(len(self.taken) + 1))
        self.taken.add(key := next(key for key in keys if key not in self.taken))
        is_constant = bits & (ARGUMENT | CONSTANT) == CONSTANT or kind.dtype == INDEX
        data = dict.fromkeys(("low", "high"), self.selectors[lost]) if lost in self.selectors else {}
        sharding = "" if is_constant else self._likely_sharding(kind)
        value = self.new_inputs.setdefault(key, Value(kind, Input(is_constant, data, sharding=sharding)))
        for frame, kind in reversed(chain):
            frame.gained[parameter := Value(kind)] = value
            value = parameter
        return value
