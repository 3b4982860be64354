"""Delta debugging of a graph. Each operation has a chance of being essential, and a cut that fails raises it."""

import math
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial

from reducer import deadline
from reducer.graph import cuts
from reducer.graph.model import Graph
from reducer.graph.remove import without
from reducer.graph.write import written
from reducer.program import knob
from reducer.program.program import Program
from reducer.search.beliefs import CERTAIN
from reducer.search.door import Outcome, Ruling, log_outcome
from reducer.search.trail import Trail

# Working out what dies with a cut takes time in proportion to the graph. So many operations are spent on it per step.
EFFORT = 8000
# In tokens. What promises less is left to the edits of the source.
LEAST_GAIN = 3


class Graphs:
    """The graph behind each program that was written from one, at any value of its knob."""

    def __init__(self, trail: Trail) -> None:
        self._trail, self._graphs = trail, dict[str, Graph]()
        self._origins: dict[str, dict[str, tuple[str, int]]] = {}

    def program(self, graph: Graph) -> Program:
        deadline.check()
        program, origins = written(graph)
        self._graphs[_unturned(program)], self._origins[_unturned(program)] = graph, origins
        return program

    def of(self, program: Program) -> Graph | None:
        return self._graphs.get(_unturned(program))

    def is_at_the_suspect(self, outcome: Outcome) -> bool:
        """Whether its culprit is on a line that was written for the graph's suspect, if the graph has one."""
        program, stack = outcome.program, outcome.run.reading.culprit.stack
        graph = self.of(program)
        suspects = {op.origin for op in graph.ops if op.place == graph.suspect} if graph else set()
        line = program.source.split("\n")[stack[-1][1] - 1].strip() if suspects and stack else ""
        return not suspects or self._origins[_unturned(program)].get(line) in suspects

    @property
    def current(self) -> Graph | None:
        return self.of(self._trail.program)

    @property
    def origins(self) -> dict[str, tuple[str, int]]:
        """For the lines of all the steps so far."""
        found = (self._origins.get(_unturned(step.program), {}) for step in self._trail.state.steps)
        return {line: origin for origins in found for line, origin in origins.items()}


def _unturned(program: Program) -> str:
    return knob.turned(program, 0).source if program.knob else program.source


@dataclass(frozen=True)
class _Cut:
    removed: frozenset[int]
    dying: frozenset[int]
    graph: Graph
    size: int


class Pruner:
    def __init__(self, trail: Trail, graphs: Graphs) -> None:
        self.trail, self.graphs = trail, graphs
        self._suspicion: dict[int, float] = {}
        self._refuted: set[frozenset[int]] = set()
        self._running: dict[Future[Outcome], tuple[_Cut, dict[int, float]]] = {}
        self._proven: list[frozenset[int]] = []
        """Cuts that held on a graph which has since been replaced."""
        self._last = frozenset[int]()
        self._worked_out: dict[tuple[Graph, frozenset[int]], _Cut] = {}

    def run(self, interrupt: Callable[[], bool]) -> bool:
        """Whether it ran out of cuts that are worth a trial."""
        trail = self.trail
        while True:
            stopping = trail.budget.spent or interrupt()
            while not stopping and len(self._running) < trail.pool.width and self._start_next():
                pass
            if not self._running:
                return not stopping
            future = trail.pool.next_done(self._running)
            self._learn(*self._running.pop(future), future.result())

    def _start_next(self) -> bool:
        trail, graph = self.trail, self.graphs.current
        if graph is None:
            return False
        chances = {key: max(chance, self._suspicion.get(key, 0.0)) for key, chance in cuts.chances(graph).items()}
        while cut := self._best(graph, chances):
            program = self.graphs.program(cut.graph)
            program = knob.turned(program, knob.value_of(trail.program)) if program.knob else program
            if program.source not in trail.state.beliefs and (not program.knob or knob.is_read(program)):
                bar = replace(trail.step.bar, watched=False, sheds_overhead=True, by_one_edit=True)
                self._running[trail.pool.submit(partial(trail.door.test_edit, program, bar))] = cut, chances
                return True
            self._blame(cut, chances)
        return False

    def _best(self, graph: Graph, chances: dict[int, float]) -> _Cut | None:
        """The one with the highest expected gain, if that is worth a trial."""
        busy, size = [cut.dying for cut, _ in self._running.values()], cuts.size(graph)

        def chance(keys: frozenset[int]) -> float:
            return math.prod(1 - chances.get(key, 0.0) for key in keys)

        def is_open(cut: _Cut) -> bool:
            is_busy = any(2 * len(cut.dying & other) > min(len(cut.dying), len(other)) for other in busy)
            return cut.size < size and cut.dying not in self._refuted and not is_busy

        while self._proven:
            if is_open(cut := self._work_out(graph, self._proven.pop())):
                return cut
        gains, effort = dict[_Cut, float](), 0
        for keys in sorted(cuts.cuts(graph), key=lambda keys: -len(keys) * chance(keys)):
            effort += len(graph.ops) * ((graph, keys) not in self._worked_out)
            if effort > EFFORT and (gains or busy):
                break
            if (
                is_open(cut := self._work_out(graph, keys))
                and (gain := chance(cut.dying) * (size - cut.size)) > LEAST_GAIN
            ):
                gains[cut] = gain
        return max(gains, key=gains.__getitem__, default=None)

    def _work_out(self, graph: Graph, keys: frozenset[int]) -> _Cut:
        deadline.check()
        if (graph, keys) not in self._worked_out:
            left = without(graph, keys)
            dying = frozenset(op.key for op in graph.ops) - {op.key for op in left.ops}
            self._worked_out[graph, keys] = _Cut(keys, dying, left, cuts.size(left))
        return self._worked_out[graph, keys]

    def _learn(self, cut: _Cut, chances: dict[int, float], outcome: Outcome) -> None:
        log_outcome(f"{len(cut.dying)} operations, leaving {len(cut.graph.ops)}", outcome)
        current = self.graphs.current
        at_this_size = outcome.scale or knob.value_of(outcome.program) == knob.value_of(self.trail.program)
        if outcome.accepted and current and cut.size < cuts.size(current) and at_this_size:
            self._proven.append(self._last)
            self._last = cut.removed
            self._worked_out.clear()
            self.trail.accept(outcome)
        elif outcome.accepted:
            self._proven.append(cut.removed)
        elif outcome.ruling is not Ruling.LATE:
            self._blame(cut, chances)

    def _blame(self, cut: _Cut, chances: dict[int, float]) -> None:
        self._refuted.add(cut.dying)
        failing = 1 - math.prod(1 - chances[key] for key in cut.dying)
        for key in cut.dying if failing else ():
            chances[key] = self._suspicion[key] = min(CERTAIN, chances[key] / failing)
