"""Turns removed operations into links, and knows where every value comes from."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from reducer.graph.model import Block, Kind, Op, Type, Value, link, sink

# What a value depends on, as bits: an argument, a constant, and from there on the parameters of each block around it.
ARGUMENT, CONSTANT, FIRST_LEVEL = 1, 2, 2
# These go when the operation around them does.
BOUND_TO = {Kind.RECURSION: Kind.RECURSE, Kind.SHARD_MAP: Kind.COLLECTIVE}
MOST_ANCESTORS = 200


class Lineage:
    def __init__(self, removed: Collection[int]) -> None:
        self._removed = set(removed)
        self._bits: dict[Value, int] = {}
        self.producers: dict[Value, Op] = {}
        self._latest: dict[tuple[Type, int], Value] = {}
        """Of the values in scope, by type and bits."""
        self._cousins: dict[Value, Value | None] = {}

    def bits(self, value: Value) -> int:
        return (CONSTANT if value.input.constant else ARGUMENT) if value.input else self._bits[value]

    def is_lost(self, value: Value) -> bool:
        return value in self.producers and self.producers[value].kind is Kind.LINK

    def is_alias(self, value: Value) -> bool:
        """It is lost, but came from one value of its own type that is not."""
        source = value
        while self.is_lost(source):
            if [other.type for other in self.producers[source].inputs] != [value.type]:
                return False
            (source,) = self.producers[source].inputs
        return source is not value

    def linked(self, block: Block, level: int = FIRST_LEVEL) -> Block:
        """The contents of a removed operation stay in its place, unless they are removed too."""
        ops, outside = [], self._latest
        self._latest = outside | {(value.type, self.bits(value)): value for value in block.parameters}
        for op in self._unwrapped(block):
            op = self._with_blocks_linked(op, level) if op.blocks else op
            bits = 0
            for value in op.uses:
                bits |= self.bits(value)
            self._bits.update(dict.fromkeys(op.outputs, bits))
            self.producers.update(dict.fromkeys(op.outputs, op))
            if op.kind is not Kind.LINK:
                self._latest |= {(value.type, bits): value for value in op.outputs}
            elif op.key in self._removed:
                self._cousins |= {value: self._latest.get((value.type, bits)) for value in op.outputs}
            ops.append(op)
        self._latest = outside
        return replace(block, ops=tuple(ops))

    def _unwrapped(self, block: Block) -> Iterator[Op]:
        for op in block.ops:
            if op.key not in self._removed:
                yield op
            elif not op.blocks:
                yield replace(op, kind=Kind.LINK)
            else:
                self._removed |= {inner.key for inner in op.walk() if inner.kind is BOUND_TO.get(op.kind)}
                for inner in op.blocks:
                    yield from map(link, inner.parameters, op.inputs)
                    yield from self._unwrapped(inner)
                bodies = op.blocks[-1:] if op.kind is Kind.WHILE else op.blocks
                # What went round the loop was alive for that alone.
                yield from (replace(sink(value), place=op.place) for value in bodies[0].results[: op.carries])
                for (side, i), output in zip(op.ties[1], op.outputs, strict=True):
                    sources = [b.results[i] for b in bodies] if side == "R" else [*bodies[0].results[:1], op.inputs[i]]
                    yield link(output, *sources)

    def _with_blocks_linked(self, op: Op, level: int) -> Op:
        around = 0
        for value in op.uses:
            around |= self.bits(value)
        for block in op.blocks:
            for i, (parameter, given) in enumerate(zip(block.parameters, op.inputs, strict=False)):
                self._bits[parameter] = 1 << level | (around if i < op.carries else self.bits(given))
        blocks = tuple(self.linked(block, level + 1) for block in op.blocks)
        if op.kind is Kind.DERIVATIVE and op.text == "grad" and self.is_lost(blocks[0].results[0]):
            blocks = (self._with_a_loss(blocks[0], level),)
        return replace(op, blocks=blocks)

    def _with_a_loss(self, block: Block, level: int) -> Block:
        """The sum of the last value that is left takes the place of a loss that was removed."""
        left = [v for v in self.ancestors(block.results[0], only_through_links=True) if self.bits(v) >> level & 1]
        order = {value: position for position, op in enumerate(block.ops) for value in op.outputs}
        left = [value for value in left if value.type.is_float and value in order]
        if not left:
            return block
        last = max(left, key=order.__getitem__)
        if not last.type.shape and not last.type.lists:
            return replace(block, results=(last, *block.results[1:]))
        text = "sum(" * len(last.type.lists) + "$0" + ")" * len(last.type.lists) + ".sum()"
        total = Op(Kind.PLAIN, (last,), (Value(Type((), last.type.dtype)),), text, place=self.producers[last].place)
        self._bits[total.outputs[0]], self.producers[total.outputs[0]] = self.bits(last), total
        return Block(block.parameters, (*block.ops, total), (*total.outputs, *block.results[1:]))

    def ancestors(self, value: Value, only_through_links: bool = False) -> Iterator[Value]:
        """Those that are not lost, the nearest first."""
        queue, seen, found = [value], {value}, 0
        for current in queue:
            if not self.is_lost(current):
                yield current
                if (found := found + 1) > MOST_ANCESTORS:
                    return
            if current in self.producers and (self.is_lost(current) or not only_through_links):
                queue += (sources := [source for source in self.producers[current].uses if source not in seen])
                seen.update(sources)

    def bypass(self, value: Value) -> Value | None:
        """A stand-in of its type that varies with the same blocks: the nearest ancestor, or else the latest value."""
        bits = self.bits(value)

        def can_stand_in(other: Value) -> bool:
            theirs = self.bits(other)
            return theirs >> FIRST_LEVEL == bits >> FIRST_LEVEL and bool(theirs & ARGUMENT) == bool(bits & ARGUMENT)

        alike = (other for other in self.ancestors(value) if other.type == value.type and can_stand_in(other))
        return next(alike, self._cousins.get(value))
