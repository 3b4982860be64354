"""The trace route's start: the culprit's computation, written out as plain JAX and reduced as a graph."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from oracles.gauges.base import REPEATED
from reducer.claim import checks
from reducer.claim.candidate import Candidate, Step
from reducer.claim.judge import Answer, Ruling
from reducer.claim.noise import AUDIT, ONE_RUN
from reducer.claim.scale import Scale
from reducer.graph.hoist import around_lines, around_the_suspect, hoisted
from reducer.graph.knobs import knobs
from reducer.graph.model import Graph, Kind
from reducer.graph.pairs import with_shared_stacks
from reducer.graph.recursion import with_uniform_recursions
from reducer.graph.remove import without
from reducer.graph.repeats import NUMBER
from reducer.graph.roll import rolled
from reducer.program.program import Program
from reducer.program.values import FILLS
from reducer.search.bench import OUT_OF_TIME
from reducer.search.graphs import GraphSpace
from reducer.search.loop import DeltaDebugger
from reducer.search.trail import Trail
from reducer.stages.calibration import growing_freely, has_a_firm_knob
from reducer.stages.scaling import Scaler
from reducer.trials.trial import Job

log = logging.getLogger(__name__)

# So many parts around the finding are tried with a knob of their own, and so many knobs for each.
FIRST_GUESSES = 2
# On made-up inputs a solver may never end, in any form, and each try then takes its whole time limit.
MOST_STOPPED = 2
# The job that ran the user's program, or what was lifted from it already.
Traceable = Job | Mapping[str, Any]


@dataclass(frozen=True)
class _Guess:
    value: int
    name: str
    graph: Graph
    graphs: GraphSpace

    def applied(self, program: Program) -> Program:
        return self.graphs.program(self.graph)


class Lifter:
    def __init__(self, trail: Trail) -> None:
        self.trail, self.gauge, self.graphs = trail, trail.gauge, GraphSpace(trail)
        self.scaler = Scaler(trail, self._guesses)

    def lift(self, original: Traceable, start: Step, scale: Scale | None) -> str:
        """Takes an empty trail's first step. Returns why it cannot, or nothing."""
        lifted = self._traced(original, start.seen.seconds) if isinstance(original, Job) else original
        problem = lifted.get("problem", "it did not get as far as a compiled culprit")
        start = replace(start.with_no_place(), lifted_from="trace")
        for raw in lifted.get("graphs", ()):
            log.debug("primitives that became inputs: %s", raw["unspelled"])
            if raw["unspelled"] and raw.get("compared"):
                return f"`{raw['unspelled'][0]}` has no public spelling"
            self.trail.state.notes["not_lifted"] = lost = "; ".join(raw.get("lost", ()))
            if self._start_at_the_finding(raw, start):
                return ""
            ruling = self._first_that_holds(self._candidates(raw, start, scale))
            if ruling.accepted:
                return ""
            if ruling.answer is Answer.LATE:
                return "the budget ended"
            if ruling.reason == OUT_OF_TIME:
                return "its computation, written in plain JAX, does not end on made-up inputs"
            fails = ruling.answer is Answer.BROKE
            problem = f"its computation, written in plain JAX, {'fails' if fails else 'does not show the same'}"
            problem += f" (it lacks {lost})" if lost else ""
            # The next has its calls written out. That helps if they failed, or if one level did not stand for all.
            is_recursive = any(op.kind is Kind.RECURSION for op in Graph.from_json(raw).ops)
            if not (fails or is_recursive or self.gauge.lead is None):
                break
        return problem

    def _traced(self, original: Job, seconds: float) -> Mapping[str, Any]:
        stop = self.gauge.stop_to_lift()
        job = replace(original, lift=True, hlo=False, reuse_compiles=True, stop=stop, time_limit=seconds)
        return self.trail.bench.attempt(job).details.get("lifted", {})

    def _start_at_the_finding(self, raw: Mapping[str, Any], start: Step) -> bool:
        """With one call of the finding's lines, and no loop around them. Their own size grows to make up for that."""
        claim = self.trail.claim
        if not (claim.may_grow_freely and claim.finding and claim.finding.contrast):
            return False
        graph = _shorter(replace(Graph.from_json(raw), calls=0 if self.gauge.only_compiles else 1))
        # With the honest work gone, they should have the gap of those lines alone.
        start = replace(start, seen=replace(start.seen, gap=claim.gap_of_its_lines))
        parts = itertools.islice(self._around_the_finding(graph), FIRST_GUESSES)
        return any(self._start_with_a_knob(part, start) for part in parts)

    def _start_with_a_knob(self, part: Graph, start: Step) -> bool:
        trail, bench = self.trail, self.trail.bench
        for guess in itertools.islice(knobs(part), FIRST_GUESSES):
            program, scale = self.graphs.program(replace(part, knob=guess)), growing_freely(trail.claim, guess.value)
            candidate = Candidate(program, start, scale, ONE_RUN, is_watched=False)
            ruling = bench.note(f"at the finding, {guess}", bench.ruling_where_it_shows(candidate, 2))
            # The search never goes back past its first step, so that is measured again before it is taken.
            audit = replace(ruling.candidate, proof=AUDIT)
            if has_a_firm_knob(trail.claim, ruling) and has_a_firm_knob(trail.claim, bench.test("its audit", audit)):
                trail.accept(ruling)
                return True
            if ruling.answer is Answer.LATE or checks.keeps_the_hot_spots in ruling.failed:
                break  # no other knob would mend that
        return False

    def _first_that_holds(self, candidates: Iterable[Candidate]) -> Ruling:
        """If none does, the last one's ruling."""
        stopped = 0
        for candidate in candidates:
            ruling = self.trail.offer("lifted", candidate)
            stopped += ruling.reason == OUT_OF_TIME
            if ruling.answer in (Answer.ACCEPTED, Answer.LATE) or stopped == MOST_STOPPED:
                break
        return ruling

    def _candidates(self, raw: Mapping[str, Any], start: Step, scale: Scale | None) -> Iterator[Candidate]:
        """First as if each had followed the program as a step. A fault may do without that, but for a comparison."""
        marks = self.gauge.cause.marks
        befores = [replace(start, seen=replace(start.seen, marks=marks))]
        for before in befores if raw.get("compared") or not marks else [*befores, start]:
            tried = set[Program]()
            for graph in self._forms(raw):
                if (program := self.graphs.program(graph)) not in tried:
                    tried.add(program)
                    lines = self._lines_of_the_suspect(graph, program)
                    yield Candidate(program, before, scale, ONE_RUN, True, culprit_lines=lines, is_watched=False)

    def _lines_of_the_suspect(self, graph: Graph, program: Program) -> frozenset[int]:
        suspects, origins = (
            {op.origin for op in graph.ops if op.place == graph.suspect},
            self.graphs.origins_of(program),
        )
        lines = enumerate(program.source.split("\n"), 1)
        return frozenset(number for number, line in lines if origins.get(line.strip(), ()) in suspects)

    def _forms(self, raw: Mapping[str, Any]) -> Iterable[Graph]:
        """Each is more faithful than the last, and longer."""
        gauge = self.gauge
        calls = 0 if gauge.only_compiles else gauge.cause.culprit.runs if gauge.repeats_matter else 1
        graph = replace(Graph.from_json(raw), calls=calls)
        if graph.suspect is not None:
            return (replace(part, fill=fill) for part in around_the_suspect(without(graph)) for fill in (*FILLS, ""))
        shapes = _whole(graph)
        if not graph.compared:
            shapes = list(filter(None, (*self._around_the_finding(shapes[0]), hoisted(shapes[0]), *shapes)))
        return _filled(shapes, gauge.values_matter)

    def _around_the_finding(self, graph: Graph) -> Iterable[Graph]:
        """Of a pair, what sets the two apart. A compile time that is spread over many operations has no one line."""
        if len(graph.functions) > 1:
            return filter(None, [hoisted(graph)])
        claim, finding = self.trail.claim, self.trail.claim.finding
        is_spread = self.gauge.measures_compiling and not (claim.sought and claim.sought.edit)
        if finding is None or is_spread and self.gauge.absolute:
            return ()
        lines = (finding.place, *finding.stack[:1], finding.contrast and finding.contrast.at)
        return around_lines(graph, {(line.file, line.number) for line in lines if line})

    @property
    def misses_a_loop(self) -> bool:
        """The program has one that the graph does not show, so that its source is the better start."""
        graph, scale = self.graphs.current, self.trail.step.scale
        return bool(graph and not graph.knob and scale and scale.counted and hides_a_loop(graph))

    def reduce(self) -> None:
        trail, scaler = self.trail, self.scaler
        debugger = DeltaDebugger(trail, self.graphs, self.graphs.beliefs, patience=0.0)
        while not trail.budget.spent and self.graphs.current:
            if scaler.has_work():
                scaler.work()
            elif debugger.run(interrupt=scaler.has_work):
                break
        for step in trail.state.steps:
            trail.state.origins |= self.graphs.origins_of(step.program)

    def _guesses(self, trail: Trail) -> list[_Guess]:
        graph = self.graphs.current
        if graph is None or graph.knob:
            return []
        return [_Guess(knob.value, repr(knob), replace(graph, knob=knob), self.graphs) for knob in knobs(graph)]


def whole_forms(graph: Graph, values_matter: bool) -> Iterator[Graph]:
    """The ways to write all of it, the shortest first."""
    return _filled(_whole(graph), values_matter)


def _whole(graph: Graph) -> list[Graph]:
    if graph.compared:
        return [without(graph)]  # a guess that is wrong for one of the two would look like the fault
    return [_shorter(graph), without(with_uniform_recursions(graph))]


def _filled(shapes: list[Graph], values_matter: bool) -> Iterator[Graph]:
    return (replace(shape, fill=fill) for fill in ("", *FILLS * values_matter) for shape in shapes)


def _shorter(graph: Graph) -> Graph:
    return with_shared_stacks(rolled(without(with_uniform_recursions(graph))))


def hides_a_loop(graph: Graph) -> bool:
    """Most of it was made by the same lines again and again, though not alike enough to be rolled."""
    rounds = Counter((op.site, NUMBER.sub("#", op.text)) for op in graph.ops if op.site)
    return 2 * sum(count for count in rounds.values() if count >= REPEATED) > rounds.total()
