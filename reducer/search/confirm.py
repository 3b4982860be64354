"""Going back up, and confirming the very bytes that are handed over."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from oracles.gauges.base import GROWTH, ROOM, first_stop
from oracles.reading import MOST, Stop
from reducer.program import knob
from reducer.program.program import Program
from reducer.search.bar import Bar
from reducer.search.door import CONFIRMATION, LEAST_MARGIN, ONE_RUN, Door, Outcome, Proof, Ruling, log_outcome
from reducer.search.runs import Run
from reducer.search.sizing import Sizer
from reducer.trials.trial import Job, Stopped

MAX_SIZES = 8


@dataclass(frozen=True)
class Confirmed:
    text: str
    program: Program
    """The same, in canonical form and without the lines that print the figure."""
    runs: tuple[Run, ...]
    data: tuple[str, ...] = ()

    @property
    def value(self) -> int:
        """Of the knob; 0 without one."""
        return knob.value_of(self.program)


@dataclass(frozen=True)
class Refusal:
    reason: str
    ceiling: int = 0
    """The highest value of the knob that ran, if a higher one did not run at all."""


@dataclass(frozen=True)
class Confirmer:
    door: Door
    present: Callable[[Program], str]
    """Gives the text that is run."""
    seconds: float
    """That a run may take."""
    data: tuple[str, ...] = ()
    rehearsing: bool = False
    """One run among the user's files is enough: it only asks whether a step survives being scaled up."""
    rehearsed: int = 0
    """The value of the knob at which a rehearsal held. Lower ones may have failed there, and hold now by luck."""

    def at_full_size(self, small: Outcome, bar: Bar) -> Confirmed | Refusal:
        """At a round size that meets the oracle with room to spare."""
        program, scale = small.program, bar.scale
        if scale is None or not program.knob:
            return self._confirm(program, bar)
        sizer = Sizer.around(scale, small)
        refusal = Refusal("no size within the limit on growth meets the oracle")
        tried: dict[int, Outcome] = {}
        unsteady: Confirmed | None = None
        while len(tried) < MAX_SIZES and (value := self._next_value(sizer, tried)) not in tried:
            if value >= sizer.too_large:
                break
            outcome = tried[value] = self._test(knob.turned(program, value), ONE_RUN, bar)
            refusal = Refusal(outcome.reason)
            broke = outcome.ruling is Ruling.BROKE
            # What fails at one size may run at another, but not what fails at the search's own.
            is_hopeless = broke and len(tried) == 1 and self._test(program, ONE_RUN, bar).ruling is Ruling.BROKE
            if is_hopeless or outcome.ruling is Ruling.LATE:
                return unsteady or refusal
            # Another cost has taken over before the target is reached, so no size between will do.
            slid = [o for o in tried.values() if o.ruling is Ruling.OTHER_CAUSE and self._shown(o.run) < self._target]
            if len(slid) > 1 and self.door.gauge.absolute:
                break
            if broke or outcome.ruling is Ruling.OTHER_CAUSE and self._shown(outcome.run) > MOST * self._target:
                sizer.too_large = min(sizer.too_large, value if value > max(sizer.works) else math.inf)
                continue
            sizer.add(outcome.run, self._shown(outcome.run))
            if not outcome.accepted and sizer.has_stalled:
                break
            # A run that was stopped may have been far from its end.
            is_too_large = outcome.run.trial.stopped is Stopped.ENOUGH and self._is_known_to_end(bar)
            if outcome.accepted and is_too_large:
                sizer.forget_above(value)  # those were stopped at the same cost, which makes the growth look flat
            is_near = 1 / LEAST_MARGIN < self._shown(outcome.run) / self._target < 1 / MOST
            if outcome.accepted and is_near and not is_too_large:
                found = self._confirm(outcome.program, bar, sizer, outcome)
                if isinstance(found, Refusal):
                    refusal = found
                elif self._needs_more_room(found):
                    unsteady = found
                else:
                    return found
                tried[value] = replace(outcome, ruling=Ruling.TOO_FAST)
        least = unsteady.value if unsteady else 0
        holding = [value for value, outcome in tried.items() if outcome.accepted and value > least]
        ample = [value for value in holding if self._shown(tried[value].run) * LEAST_MARGIN > self._target]
        fallbacks = [min(ample)] if ample else sorted(holding)[-1:]
        # A ratio held where it was searched for, so that size will do as well.
        for value in fallbacks if self.door.gauge.absolute else [*fallbacks, scale.value]:
            if isinstance(found := self._confirm(knob.turned(program, value), bar), Confirmed):
                return found
            refusal = found
        highest = int(max(*sizer.works, scale.original))
        broke_above = any(outcome.ruling is Ruling.BROKE and value > highest for value, outcome in tried.items())
        return unsteady or (replace(refusal, ceiling=highest) if broke_above else refusal)

    @property
    def _target(self) -> float:
        return self.door.gauge.cost_for(ROOM)

    def _is_known_to_end(self, bar: Bar) -> bool:
        return bar.finishes or not self.door.gauge.endless

    def _shown(self, run: Run) -> float:
        return self.door.gauge.shown(run.sides, run.reading.cost)

    def _needs_more_room(self, confirmed: Confirmed) -> bool:
        """Its reader runs it once, so a good median is too little while a larger size may lift the worst run too."""
        lead = self.door.gauge.lead if self.door.gauge.absolute else None
        return lead is not None and not all(lead.judge(run.sides).holds for run in confirmed.runs)

    def _next_value(self, sizer: Sizer, tried: dict[int, Outcome]) -> int:
        if self.rehearsed and not tried:
            return self.rehearsed
        short = [sizer.works[v] for v, o in tried.items() if o.ruling is Ruling.TOO_FAST and v in sizer.works]
        least = sizer.value_with(LEAST_MARGIN * max(short)) if short else 1
        least = least if self.door.gauge.absolute else sizer.scale.value
        # A long way up is taken in two steps: the first costs little, and shows how the cost bends.
        halfway = math.sqrt(max(sizer.costs.values()) * self._target)
        is_far = self.door.gauge.absolute and not tried and GROWTH * halfway < self._target
        value = sizer.rounded_up(max(sizer.value_for(halfway if is_far else self._target), least))
        falls_short = value in tried and not tried[value].run.problem and self._shown(tried[value].run) < self._target
        return sizer.rounded_up(value + 1) if falls_short else value

    def _confirm(
        self, program: Program, bar: Bar, sizer: Sizer | None = None, first: Outcome | None = None
    ) -> Confirmed | Refusal:
        """The run that found the size counts, if it was let run to its end."""
        known = first if first and not first.run.trial.stopped else None
        outcome = self._test(program, ONE_RUN if self.rehearsing else CONFIRMATION, bar, known)
        if sizer and outcome.runs:
            sizer.add(outcome.run, min(map(self._shown, outcome.runs)))
        if outcome.accepted:
            return Confirmed(self.present(program), program, outcome.runs, self.data)
        return Refusal(outcome.reason)

    def _test(self, program: Program, proof: Proof, bar: Bar, known: Outcome | None = None) -> Outcome:
        gauge, text = self.door.gauge, self.present(program)
        # A size that is tried may turn out far too large.
        stop = gauge.stop_at(gauge.cost_for(ROOM / MOST)) if proof is ONE_RUN and program.knob else Stop()
        stop = self.door.bench.at_the_place(stop, text, bar)
        job = Job(
            text,
            fresh=True,
            alone=not self.rehearsing,
            data=self.data,
            calls=program.timed,
            hlo=gauge.oracle.needs.hlo,
            stop=stop if self._is_known_to_end(bar) else first_stop(gauge.oracle),
            time_limit=self.seconds + GROWTH * gauge.seconds_for(gauge.cost_for(ROOM)),
        )
        at_full_size = Bar(place=bar.place, source=bar.source, marks=bar.marks, by_one_edit=True)
        outcome = self.door.test(program, at_full_size, proof, job, known)
        log_outcome(f"in a fresh process at {knob.value_of(program)}", outcome)
        return outcome
