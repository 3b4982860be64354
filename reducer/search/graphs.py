"""A traced computation as a space, whose edits remove operations."""

from collections.abc import Sequence

from reducer import deadline
from reducer.graph import cuts
from reducer.graph.model import Graph
from reducer.graph.remove import without
from reducer.graph.write import written
from reducer.program import knob
from reducer.program.program import Program
from reducer.search.beliefs import CERTAIN, Beliefs
from reducer.search.space import Offer
from reducer.search.trail import Trail

# Working out what dies with a cut takes time in proportion to the graph. So many operations are spent on it at a time.
EFFORT = 8000
# In tokens. What promises less is left to the edits of the source.
LEAST_GAIN = 3


class GraphSpace:
    """It knows the graph behind each program that it wrote, at any value of the knob."""

    needs_evidence = False

    def __init__(self, trail: Trail) -> None:
        self._trail, self.beliefs = trail, Beliefs()
        self._written: dict[str, tuple[Graph, dict[str, tuple[str, int]]]] = {}
        self._worked_out: dict[tuple[Graph, frozenset[int]], Offer] = {}
        self._tried: list[Offer] = []

    def program(self, graph: Graph) -> Program:
        deadline.check()
        program, origins = written(graph)
        self._written[_unturned(program)] = graph, origins
        return program

    def graph_of(self, program: Program) -> Graph | None:
        return self._written.get(_unturned(program), (None,))[0]

    def origins_of(self, program: Program) -> dict[str, tuple[str, int]]:
        """For each of its lines, the user's line that it came from."""
        return self._written.get(_unturned(program), (None, {}))[1]

    @property
    def current(self) -> Graph | None:
        return self.graph_of(self._trail.program)

    def offers(self) -> Sequence[Offer]:
        """Those of the likeliest cuts, and of the cuts that held beside the one that was taken."""
        if (graph := self.current) is None:
            return []
        chances, found, effort = cuts.chances(graph), list[Offer](), 0

        def promise(keys: frozenset[int]) -> float:
            return len(keys) * self.beliefs.spared({str(key): chances.get(key, 0.0) for key in keys})

        proven = [offer.edit[0] & chances.keys() for offer in self._tried if self.beliefs.has_held(offer)]
        for keys in (*map(frozenset, proven), *sorted(cuts.cuts(graph), key=promise, reverse=True)):
            effort += 0 if (graph, keys) in self._worked_out else len(graph.ops)
            if effort > EFFORT and found:
                break
            offer = self._work_out(graph, keys, chances)
            if self.beliefs.chance(offer, self._trail.state.revision) * offer.gain > LEAST_GAIN:
                found.append(offer)
        return found

    def _work_out(self, graph: Graph, keys: frozenset[int], chances: dict[int, float]) -> Offer:
        deadline.check()
        if (graph, keys) not in self._worked_out:
            left = without(graph, keys)
            kept = {op.key for op in left.ops}
            dying = {position: op.key for position, op in enumerate(graph.ops) if op.key not in kept}
            stakes, spans = {str(key): chances[key] for key in dying.values()}, [(i, i + 1) for i in dying]
            gain, name = cuts.size(graph) - cuts.size(left), " ".join(sorted(stakes))
            self._worked_out[graph, keys] = Offer((keys, left), name, "operations", CERTAIN, gain, stakes, spans, True)
        return self._worked_out[graph, keys]

    def apply(self, batch: Sequence[Offer]) -> Program | None:
        (offer,) = batch
        self._tried.append(offer)
        program = self.program(offer.edit[1])
        if not program.knob:
            return program
        return knob.turned(program, knob.value_of(self._trail.program)) if knob.is_read(program) else None

    def is_smaller(self, program: Program) -> bool:
        graph, current = self.graph_of(program), self.current
        return graph is not None and current is not None and cuts.size(graph) < cuts.size(current)


def _unturned(program: Program) -> str:
    return knob.turned(program, 0).source if program.knob else program.source
