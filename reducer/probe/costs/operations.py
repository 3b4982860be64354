"""A jaxpr as a flat list of operations, each with its site and the loops and calls that it is inside."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from .messages import Spot
from .sites import Frame, Site, is_jaxs

# Calls are written out, as XLA does, which can take exponential room. Beyond this they count as one operation.
MOST_OPERATIONS = 200_000
LOOPS = ("scan", "while")
# The frames in which jax begins to trace a function to a jaxpr of its own.
TRACING = ("trace_to_jaxpr", "trace_to_jaxpr_nocache", "trace_to_jaxpr_dynamic")


@dataclass(eq=False)
class Operation:
    number: int
    eqn: Any
    body: Any
    """The jaxpr that has the equation."""
    site: Site
    parent: Operation | None
    children: list[Operation] = field(default_factory=list)

    @property
    def primitive(self) -> str:
        return {"pjit": "jit", "remat2": "checkpoint"}.get(self.eqn.primitive.name, self.eqn.primitive.name)

    @property
    def ancestors(self) -> Iterator[Operation]:
        """Innermost first."""
        if self.parent:
            yield self.parent
            yield from self.parent.ancestors

    @property
    def subtree(self) -> Iterator[Operation]:
        yield self
        for child in self.children:
            yield from child.subtree

    @property
    def loops(self) -> list[Operation]:
        return [outer for outer in self.ancestors if outer.primitive in LOOPS]

    @property
    def rounds(self) -> int:
        """How often it runs in one call. A `while` loop counts as one round, since nothing tells."""
        return math.prod(loop.eqn.params.get("length", 1) for loop in self.loops)

    @property
    def whole_call(self) -> Operation:
        """Itself, or the jitted function of jax that it is a part of."""
        parent = self.parent
        if parent and parent.primitive == "jit" and parent.site.outside_jax == self.site.outside_jax:
            return parent.whole_call
        return self

    @property
    def call_name(self) -> str:
        """Of the function of jax that made it. Some leave no frame, and go by their primitive."""
        name = self.site.calls[-1].name if self.site.calls else ""
        return name or self.whole_call.eqn.params.get("name") or self.primitive

    @property
    def path(self) -> tuple[str, ...]:
        return ("jit", *(call.name for call in self.site.calls[:-1] if call.name), self.call_name)


def operations_of(jaxpr: Any, called_at: Site) -> list[Operation]:
    """In the order in which they run, each before those inside it."""
    found, sites = list[Operation](), dict[Any, Site]()

    def walk(body: Any, parent: Operation | None) -> None:
        outer = parent.site if parent else called_at
        for eqn in body.eqns:
            frames = frames_of(eqn)
            key = (id(outer), tuple((id(code), offset) for code, offset in frames))
            if key not in sites:
                sites[key] = _site(frames, outer)
            found.append(operation := Operation(len(found), eqn, body, sites[key], parent))
            if parent:
                parent.children.append(operation)
            for inner in bodies(eqn) if len(found) < MOST_OPERATIONS else ():
                walk(inner, operation)

    walk(opened(jaxpr), None)
    return found


def frames_of(eqn: Any) -> tuple[Frame, ...]:
    return tuple(zip(*eqn.source_info.traceback.raw_frames(), strict=True)) if eqn.source_info.traceback else ()


def _site(frames: tuple[Frame, ...], outer: Site) -> Site:
    """jax traces a function once, so the traceback of an operation in it may lead to another call than this one."""
    site = Site(frames)
    if outer.outside_jax and site.outside_jax[-len(outer.outside_jax) :] == outer.outside_jax:
        return site
    entered = (i for i, (code, _) in enumerate(frames) if code.co_name in TRACING and is_jaxs(code.co_filename))
    return Site(frames[: next(entered, len(frames))] + outer.frames)


def opened(jaxpr: Any) -> Any:
    """Without its constants, in the releases that keep them apart."""
    return jaxpr.jaxpr if type(jaxpr).__name__ == "ClosedJaxpr" else jaxpr


def bodies(eqn: Any) -> Iterator[Any]:
    """The jaxprs that it runs. A reduction's or a scatter's way to combine two numbers is not one."""
    if not eqn.primitive.name.startswith(("scatter", "reduce")):
        for parameter in eqn.params.values():
            for item in parameter if isinstance(parameter, tuple) else (parameter,):
                if hasattr(item, "eqns"):
                    yield opened(item)


def is_literal(atom: Any) -> bool:
    return hasattr(atom, "val")


def elements(atom: Any) -> int:
    return math.prod(getattr(atom.aval, "shape", ()))


def size_in_bytes(atoms: Iterable[Any]) -> int:
    return sum(elements(atom) * atom.aval.dtype.itemsize for atom in atoms if hasattr(atom.aval, "dtype"))


def spots_of(costs: Mapping[Operation, float], whole: float) -> list[Spot]:
    """Divides `whole` among the user's stacks as `costs` are divided. The costliest comes first."""
    groups: dict[Any, list[Operation]] = defaultdict(list)
    for operation, cost in costs.items():
        if cost > 0:
            groups[operation.site.stack].append(operation)
    scale = whole / (sum(costs.values()) or 1)
    spots = [
        Spot(stack, scale * sum(map(costs.__getitem__, group)), max(group, key=costs.__getitem__).path)
        for stack, group in groups.items()
    ]
    return sorted(spots, key=lambda spot: -spot.cost)
