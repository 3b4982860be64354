"""The trace route's start: the culprit's computation, written out as plain JAX and reduced as a graph."""

import logging
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from oracles.gauges.base import GROWTH
from reducer.graph.hoist import around_the_suspect, hoisted
from reducer.graph.knobs import knobs
from reducer.graph.model import Graph, Kind
from reducer.graph.own_loop import hides_a_loop, repeated
from reducer.graph.pairs import with_shared_stacks
from reducer.graph.recursion import with_uniform_recursions
from reducer.graph.remove import without
from reducer.graph.roll import rolled
from reducer.program.program import Program
from reducer.program.values import FILLS
from reducer.search.bar import Bar
from reducer.search.door import ONE_RUN, Outcome, Ruling, log_outcome
from reducer.search.pruning import Graphs, Pruner
from reducer.search.scaling import Scaler
from reducer.search.thinning import Thinner
from reducer.search.trail import SPARE, Step, Trail
from reducer.trials.trial import Job

log = logging.getLogger(__name__)

# The fewest at which a first round, a last and one between are seen.
OWN_ROUNDS = 3


@dataclass(frozen=True)
class _Guess:
    value: int
    name: str
    graph: Graph
    graphs: Graphs

    def applied(self, program: Program) -> Program:
        return self.graphs.program(self.graph)


class Lifter:
    def __init__(self, trail: Trail, may_grow: bool) -> None:
        self.trail, self.gauge, self.may_grow = trail, trail.door.gauge, may_grow
        self.graphs = Graphs(trail)
        self._operations_when_looped, self._steps_when_looped = math.inf, 0
        self.scaler = Scaler(trail, may_grow, self._guesses)

    def lift(self, original: Job, bar: Bar) -> str:
        """Takes an empty trail's first step. `original` ran the user's program. Returns why it cannot, or nothing."""
        trail, gauge, stop = self.trail, self.gauge, self.gauge.stop_to_lift()
        job = replace(original, lift=True, hlo=False, reuse_compiles=True, stop=stop, time_limit=bar.seconds)
        lifted = trail.door.bench.attempt(job).details.get("lifted", {})
        problem, bar = lifted.get("problem", "it did not get as far as a compiled culprit"), replace(bar, watched=False)
        for raw in lifted.get("graphs", ()):
            log.debug("primitives that became inputs: %s", raw["unspelled"])
            if raw["unspelled"] and raw.get("compared"):
                return f"`{raw['unspelled'][0]}` has no public spelling"
            outcome = self._first_that_holds(self._forms(raw), bar)
            if outcome.accepted:
                trail.accept(outcome, bar)
                # Where work is counted, nearly any operations have the intensity. These say which were the cost.
                kept = replace(trail.step.bar, breakdowns=outcome.run.reading.breakdowns if gauge.cause.work else {})
                trail.state.steps[-1] = replace(trail.step, bar=kept, lifted_from="trace")
                return ""
            if outcome.ruling is Ruling.LATE:
                return "the budget ended"
            fails = outcome.ruling is Ruling.BROKE
            problem = f"its computation, written in plain JAX, {'fails' if fails else 'does not show the same'}"
            # The next has its calls written out. That helps if they failed, or if one level did not stand for all.
            is_recursive = any(op.kind is Kind.RECURSION for op in Graph.from_json(raw).ops)
            if not (fails or is_recursive or gauge.lead is None):
                break
        return problem

    def _first_that_holds(self, forms: Iterable[Graph], bar: Bar) -> Outcome:
        """Best one that could have followed the program as a step. If none holds, the last one's outcome."""
        gauge, outcomes = self.gauge, dict[Program, Outcome]()
        for graph in forms:
            if (program := self.graphs.program(graph)) in outcomes:
                continue
            outcome = self.trail.door.test(program, bar, ONE_RUN)
            if outcome.accepted and not self.graphs.is_at_the_suspect(outcome):
                outcome = replace(outcome, ruling=Ruling.OTHER_CAUSE, reason="it comes from another line")
            drift = gauge.drift(gauge.cause.marks, outcome.run.reading.marks, by_one_edit=True)
            if outcome.accepted and drift and graph.compared:
                outcome = replace(outcome, ruling=Ruling.OTHER_CAUSE, reason=drift)
            log_outcome("lifted", outcomes.setdefault(program, outcome))
            is_faithful = outcome.accepted and not drift
            if is_faithful or outcome.ruling is Ruling.LATE:
                break
        return outcome if is_faithful else next((found for found in outcomes.values() if found.accepted), outcome)

    def _forms(self, raw: Mapping[str, Any]) -> Iterable[Graph]:
        """Each is more faithful than the last, and longer."""
        gauge = self.gauge
        calls = 0 if gauge.only_compiles else gauge.cause.culprit.runs if gauge.repeats_matter else 1
        graph = replace(Graph.from_json(raw), calls=calls)
        if graph.suspect is not None:
            return (replace(part, fill=fill) for part in around_the_suspect(without(graph)) for fill in (*FILLS, ""))
        if graph.compared:
            shapes = [without(graph)]  # a guess that is wrong for one of the two would look like the fault
        else:
            graph = without(with_uniform_recursions(graph))
            shorter = with_shared_stacks(rolled(graph))
            shapes = list(filter(None, (hoisted(shorter), shorter, graph)))
        return (replace(shape, fill=fill) for fill in ("", *FILLS * gauge.values_matter) for shape in shapes)

    @property
    def misses_a_loop(self) -> bool:
        """The program has one that the graph does not show, so that its source is the better start."""
        graph, scale = self.graphs.current, self.trail.step.bar.scale
        return bool(graph and not graph.knob and scale and scale.counted and hides_a_loop(graph))

    def reduce(self) -> None:
        trail, scaler, pruner = self.trail, self.scaler, Pruner(self.trail, self.graphs)
        thinner = Thinner(trail, self.graphs)

        def has_other_work() -> bool:
            return scaler.has_work() or self._needs_a_loop()

        while not trail.budget.spent and self.graphs.current:
            if scaler.has_work():
                scaler.work()
            elif self._needs_a_loop():
                self._add_a_loop()
            elif pruner.run(has_other_work):
                if not (self.may_grow and thinner.make_room()):
                    break
                pruner = Pruner(trail, self.graphs)
        trail.state.origins |= self.graphs.origins

    def _guesses(self, trail: Trail) -> list[_Guess]:
        graph = self.graphs.current
        if graph is None or graph.knob:
            return []
        return [_Guess(knob.value, repr(knob), replace(graph, knob=knob), self.graphs) for knob in knobs(graph)]

    def _needs_a_loop(self) -> bool:
        """The cost is spread over many operations that no loop made, and cuts have left too little of it."""
        trail, graph, scale = self.trail, self.graphs.current, self.trail.step.bar.scale
        if not graph or graph.knob or not (scale and scale.counted):
            return False
        return trail.outcome().cost < trail.door.working_cost and len(graph.ops) < self._operations_when_looped / GROWTH

    def _add_a_loop(self) -> None:
        """To the last step whose cost then follows the count, and so is more than what any compile takes."""
        trail, door = self.trail, self.trail.door

        def test(step: Step) -> tuple[Outcome, Bar]:
            graph, scale = self.graphs.of(step.program), step.bar.scale
            assert graph is not None and scale is not None
            looped = self.graphs.program(repeated(graph, OWN_ROUNDS))
            bar = Bar(replace(scale, value=OWN_ROUNDS), seconds=OWN_ROUNDS * step.bar.seconds, finishes=True)
            asked = replace(bar, watched=False, spare=SPARE, breakdowns=step.bar.breakdowns)
            log_outcome("repeated", outcome := door.test(looped, asked))
            return outcome, bar

        assert self.graphs.current is not None
        first, self._steps_when_looped = self._steps_when_looped, len(trail.state.steps)
        self._operations_when_looped = len(self.graphs.current.ops)
        if trail.go_back_to(test, first):
            trail.state.notes["own_loop"] = "no loop of the program's drove the cost"
