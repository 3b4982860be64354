"""What stays alive from one round of the program's loop to the next."""

from __future__ import annotations

import ast
import builtins
import itertools
import sys
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from . import memory
from .observer import call
from .recorder import Recorder

ROUND = "_reduce_round"
# A loop is brief if another goes on so many times as long.
BRIEF = 10


class Sample(NamedTuple):
    rounds: int
    seconds: float
    in_use: int
    arrays: int


@dataclass
class Loop:
    stack: list[tuple[str, int]]
    rounds: int = 0
    """That have ended."""
    samples: list[Sample] = field(default_factory=list)
    """After 1, 2, 4, 8, ... rounds. The first round sets things up, and never counts."""

    @property
    def seconds(self) -> float:
        return (self.samples[-1].seconds - self.samples[0].seconds) * self.rounds / self.samples[-1].rounds

    @property
    def growth(self) -> float:
        """The lesser of its last two slopes, since what is allocated once is no leak."""
        pairs = itertools.pairwise(self.samples[-3:])
        return max(0.0, min((late.in_use - early.in_use) / (late.rounds - early.rounds) for early, late in pairs))


class Growth(ast.NodeTransformer):
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._loops: dict[tuple[str, int], Loop] = {}
        setattr(builtins, ROUND, self._on_round)

    def visit_For(self, node: Any) -> Any:
        self.generic_visit(node)
        node.body.insert(0, ast.copy_location(ast.Expr(call(ROUND, ast.Constant(node.lineno))), node))
        return node

    visit_While = visit_For

    def _on_round(self, line: int) -> None:
        recorder, frame = self._recorder, sys._getframe(1)
        if recorder.current is not None:
            return  # a loop that is being traced
        if (loop := self._loops.get(key := (frame.f_code.co_filename, line))) is None:
            stack = [(outer.f_code.co_filename, outer.f_lineno) for outer in recorder.users_frames()[:0:-1]]
            self._loops[key] = Loop([*stack, key])
            return
        loop.rounds += 1
        if not loop.rounds & (loop.rounds - 1):
            seconds = recorder.clock.now()
            with recorder.clock.paused():
                loop.samples.append(Sample(loop.rounds, seconds, memory.in_use(recorder.device), memory.in_arrays()))

    @property
    def loop(self) -> Loop | None:
        """Of those with five rounds or more, the one that grows most. One that soon ends only sets things up."""
        measured = [loop for loop in list(self._loops.values()) if len(loop.samples) > 2]
        longest = max((loop.seconds for loop in measured), default=0.0)
        lasting = [loop for loop in measured if loop.seconds >= longest / BRIEF]
        return max(lasting, key=lambda loop: loop.growth, default=None)

    def figure(self) -> float:
        return loop.growth if (loop := self.loop) else 0.0

    def metrics(self) -> dict[str, float]:
        first, last = (loop.samples[0], loop.samples[-1]) if (loop := self.loop) else [Sample(0, 0, 0, 0)] * 2
        grown = {"memory_grown": max(0, last.in_use - first.in_use), "arrays_grown": max(0, last.arrays - first.arrays)}
        return {"memory_growth": self.figure(), **grown}

    def as_computations(self) -> list[dict[str, Any]]:
        if (loop := self.loop) is None:
            return []
        place = {"stack": loop.stack, "columns": [(0, 0)] * len(loop.stack), "defined_in": loop.stack[-1][0]}
        return [{"name": "the loop", "memory_growth": loop.growth, **place}]
