"""Leads XLA's optimised instructions back to the operations that they were made from.

Each operation is given a name of its own before it is compiled, which XLA carries along in its metadata.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..hlo_shapes import Array, arrays_in
from ..profiles import CONTAINERS
from .operations import Operation, elements
from .rewriting import with_equations

TAG = "reduce_op_"
COMPUTATION = re.compile(r"(ENTRY )?%?([\w.-]+) .*\{$")
INSTRUCTION = re.compile(r"\s+(?:ROOT )?%?([\w.-]+) = (.*?) ([a-z][\w-]*)\((.*)")
# Their result is a view of their operands, and needs no buffer.
VIEWS = ("tuple", "get-tuple-element", "bitcast", "while", "opt-barrier", "parameter", "constant")
# XLA rewrites these, and may drop their metadata on the way.
PRIMITIVES = {"convolution": "conv_general_dilated", "dot": "dot_general", "sort": "sort", "fft": "fft"}
# How many instructions away a name is looked for.
NEIGHBOURHOOD = 6


def tagged(jaxpr: Any, operations: Sequence[Operation]) -> Any:
    def tag(operation: Operation, eqn: Any) -> Any:
        names = type(eqn.source_info.name_stack)().extend(f"{TAG}{operation.number}")
        return eqn.replace(source_info=eqn.source_info.replace(name_stack=names))

    return with_equations(jaxpr, operations, tag)


@dataclass(eq=False)
class Instruction:
    name: str
    opcode: str
    computation: str
    elements: int
    bytes: int
    arrays: list[Array]
    mentions: list[str]
    """Its operands, and the computations that it calls."""
    operation: Operation | None


class Module:
    """An optimised module that was compiled from a `tagged` jaxpr. Its instructions are in the order of their runs."""

    def __init__(self, text: str, operations: Sequence[Operation], weight: Callable[[Operation], float]) -> None:
        self._operations, self._weight = operations, weight
        self.instructions: dict[str, Instruction] = {}
        self._computations: dict[str, list[Instruction]] = defaultdict(list)
        self._mentioned_by: dict[str, list[Instruction]] = defaultdict(list)
        self._entry = computation = ""
        for line in text.splitlines():
            if found := COMPUTATION.match(line):
                computation, self._entry = found[2], found[2] if found[1] else self._entry
            elif found := INSTRUCTION.match(line):
                self._add(computation, *found.groups())

    def _add(self, computation: str, name: str, shape: str, opcode: str, rest: str) -> None:
        arrays, tags = arrays_in(shape), re.findall(rf"{TAG}(\d+)", rest)
        instruction = Instruction(
            name,
            opcode,
            computation,
            sum(array.elements for array in arrays),
            sum(array.bytes for array in arrays),
            arrays,
            re.findall(r"%([\w.-]+)", rest),
            self._operations[int(tags[-1])] if tags else None,
        )
        self.instructions[name] = instruction
        self._computations[computation].append(instruction)
        for mentioned in instruction.mentions:
            self._mentioned_by[mentioned].append(instruction)

    def inside(self, instruction: Instruction) -> Iterator[Instruction]:
        for name in instruction.mentions:
            for inner in self._computations.get(name, ()):
                yield inner
                yield from self.inside(inner)

    def is_in_a_loop(self, instruction: Instruction) -> bool:
        callers = self._mentioned_by.get(instruction.computation, ())
        return any(caller.opcode == "while" or self.is_in_a_loop(caller) for caller in callers)

    def is_a_copy(self, instruction: Instruction) -> bool:
        wrapped = {part.opcode for part in (instruction, *self.inside(instruction))} - {"fusion", "call", "parameter"}
        return wrapped == {"copy"}

    def shares(self, instruction: Instruction) -> dict[Operation, float]:
        """The operations whose work it does. What it fused shares its cost by their weights."""
        parts = [instruction, *(self.inside(instruction) if instruction.opcode in ("fusion", *CONTAINERS) else ())]
        weights = {
            operation: self._weight(operation)
            for part in parts
            for operation in self._origins(part)
            if part is instruction or part.opcode not in VIEWS
        }
        if whole := sum(weights.values()):
            return {operation: weight / whole for operation, weight in weights.items() if weight}
        operation = self.maker(instruction)
        return {operation: 1.0} if operation else {}

    def _origins(self, instruction: Instruction) -> list[Operation]:
        primitive = PRIMITIVES.get(instruction.opcode)
        if primitive and not (instruction.operation and instruction.operation.primitive == primitive):
            of_its_kind = [operation for operation in self._operations if operation.primitive == primitive]
            alike = [each for each in of_its_kind if elements(each.eqn.outvars[0]) == instruction.elements]
            if alike or not instruction.operation:
                return alike or of_its_kind
        return [instruction.operation] if instruction.operation else []

    def maker(self, instruction: Instruction) -> Operation | None:
        """One that XLA added, such as a copy, goes by what reads it, else by what it reads, else by its loop."""
        inner = [part.operation for part in self.inside(instruction) if part.operation]
        if instruction.operation or inner:
            return instruction.operation or inner[-1]
        for neighbours in (
            lambda near: self._mentioned_by.get(near.name, ()),
            lambda near: [self.instructions[name] for name in near.mentions if name in self.instructions],
        ):
            ring = [instruction]
            for _ in range(NEIGHBOURHOOD):
                ring = list(dict.fromkeys(other for near in ring for other in neighbours(near)))
                if named := next((other.operation for other in ring if other.operation), None):
                    return named
        return next(map(self.maker, self._mentioned_by.get(instruction.computation, ())), None)

    def at_the_peak(self, computation: str = "") -> list[Instruction]:
        """Those whose buffers are alive when most bytes are."""
        order = self._computations[computation or self._entry]
        owners: dict[str, set[str]] = {}
        last_read: dict[str, int] = {}
        for time, instruction in enumerate(order):
            read = {owner for name in instruction.mentions for owner in owners.get(name, ())}
            owners[instruction.name] = self._buffers(instruction, read)
            last_read.update(dict.fromkeys(read | owners[instruction.name], time))
        freed = defaultdict(list)
        for name, time in last_read.items():
            freed[time].append(name)
        alive, most, peak = Counter[Instruction](), 0, list[Instruction]()
        for time, instruction in enumerate(order):
            if instruction.name in owners[instruction.name]:
                alive[instruction] = instruction.bytes
            for overwritten in self._sorted_in_place(instruction, freed[time]):
                del alive[overwritten]
            called = [name for name in instruction.mentions if name in self._computations]
            inner = [self.at_the_peak(name) for name in called if instruction.opcode in CONTAINERS]
            nested = max(inner, key=_bytes, default=[])
            if (total := alive.total() + _bytes(nested)) > most:
                most, peak = total, [*alive, *nested]
            for name in freed[time]:
                del alive[self.instructions[name]]
        return peak

    def _sorted_in_place(self, instruction: Instruction, last_read: list[str]) -> list[Instruction]:
        """A sort's results take over the buffers of those operands that nothing reads after it."""
        parts = [instruction, *self.inside(instruction)] if instruction.opcode == "fusion" else [instruction]
        if not any(part.opcode == "sort" for part in parts):
            return []
        operands = [self.instructions[name] for name in last_read if name != instruction.name]
        return [operand for operand in operands if set(operand.arrays) <= set(instruction.arrays)]

    def _buffers(self, instruction: Instruction, read: set[str]) -> set[str]:
        """The instructions that own the memory of its result."""
        if instruction.opcode == "get-tuple-element":
            return {name for name in read if self.instructions[name].bytes == instruction.bytes}
        if instruction.opcode in VIEWS:
            return read
        parts = [instruction, *self.inside(instruction)] if instruction.opcode in ("fusion", "call") else [instruction]
        if any(part.opcode in ("dynamic-update-slice", "scatter") for part in parts):  # it writes in place
            return {name for name in read if self.instructions[name].bytes == instruction.bytes}
        return {instruction.name}


def _bytes(instructions: Sequence[Instruction]) -> int:
    return sum(instruction.bytes for instruction in instructions)
