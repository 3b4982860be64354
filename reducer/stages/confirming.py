"""Going back up, and confirming the very bytes that are handed over."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from oracles.gauges.base import ROOM
from reducer.claim.candidate import Candidate, Final, Step
from reducer.claim.checks import LEAST_MARGIN
from reducer.claim.judge import Answer, Ruling
from reducer.claim.noise import CONFIRMATION, ONE_RUN, Proof
from reducer.claim.runs import Run
from reducer.program import knob
from reducer.program.program import Program
from reducer.search.bench import Bench
from reducer.search.jobs import OVERSHOOT
from reducer.search.trail import SLOWER_TRIAL
from reducer.stages.sizing import Sizer
from reducer.trials.trial import Stopped

MAX_SIZES = 8
# A cost that is over this many times as high is gone to in two steps. The first costs little, and shows how it bends.
FAR = 16


@dataclass(frozen=True)
class Confirmed:
    text: str
    program: Program
    """The same, in canonical form and without the lines that print the figure. Of two files, it has both."""
    runs: tuple[Run, ...]
    data: tuple[str, ...] = ()
    studied: Run | None = None
    """The run that showed the claim's contrast."""
    text_a: str = ""
    """What side A ran, if that is another file."""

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
    bench: Bench
    step: Step
    present: Callable[[Program], str]
    """Gives the text that is run."""
    seconds: float
    """That a run may take, beyond its cost."""
    data: tuple[str, ...] = ()
    rehearsing: bool = False
    """One run among the user's files is enough: it only asks whether a step survives being scaled up."""

    def at_full_size(self, small: Ruling) -> Confirmed | Refusal:
        """At a round size that meets the oracle with room to spare."""
        program, scale, gauge = self.step.program, self.step.scale, self.bench.gauge
        if scale is None or not program.knob:
            return self._confirm(program)
        sizer, tried = Sizer.around(scale, small), dict[int, Ruling]()
        found: Confirmed | Refusal = Refusal("no size within the limit on growth meets the oracle")
        too_small = list[int]()
        while len(tried) < MAX_SIZES and (value := self._next_value(sizer, tried, too_small)) not in tried:
            if value >= sizer.too_large:
                break
            ruling = tried[value] = self._test(knob.turned(program, value))
            found = found if isinstance(found, Confirmed) or ruling.accepted else Refusal(ruling.reason)
            if self._is_hopeless(ruling, tried):
                return found
            if not self._learn(sizer, value, ruling):
                break
            if ruling.accepted and self._is_near_the_target(ruling):
                confirmed = self._confirm(ruling.program, sizer)
                if isinstance(confirmed, Confirmed) and self._holds_in_every_run(confirmed):
                    return confirmed
                found = confirmed if isinstance(confirmed, Confirmed) or isinstance(found, Refusal) else found
                too_small.append(value)
            elif ruling.answer is Answer.TOO_FAST:
                too_small.append(value)
        least = found.value if isinstance(found, Confirmed) else 0
        holding = [v for v, ruling in tried.items() if ruling.accepted and v > least and v not in too_small]
        ample = [value for value in holding if self._shown(tried[value].run) * LEAST_MARGIN > self._target]
        fallbacks = [min(ample)] if ample else sorted(holding)[-1:]
        # A ratio held where it was searched for, so that size will do as well.
        for value in fallbacks if gauge.absolute else [*fallbacks, scale.value]:
            if isinstance(confirmed := self._confirm(knob.turned(program, value)), Confirmed):
                return confirmed
            found = found if isinstance(found, Confirmed) else confirmed
        highest = int(max(*sizer.works, scale.original))
        broke_above = any(ruling.answer is Answer.BROKE and value > highest for value, ruling in tried.items())
        return replace(found, ceiling=highest) if isinstance(found, Refusal) and broke_above else found

    def _is_hopeless(self, ruling: Ruling, tried: dict[int, Ruling]) -> bool:
        """No other size will do."""
        if ruling.answer is Answer.BROKE:
            # What fails at one size may run at another, but not what fails at the search's own.
            return len(tried) == 1 and self._test(self.step.program).answer is Answer.BROKE
        # Twice, another cost has taken over before the target was reached.
        slid = [each for each in tried.values() if each.answer is Answer.ANOTHER_BUG]
        has_slid = sum(self._shown(each.run) < self._target for each in slid) > 1 and self.bench.gauge.absolute
        return ruling.answer is Answer.LATE or has_slid and not any(each.accepted for each in tried.values())

    def _learn(self, sizer: Sizer, value: int, ruling: Ruling) -> bool:
        """Whether a larger size may still cost more."""
        has_slid = ruling.answer is Answer.ANOTHER_BUG and OVERSHOOT * self._shown(ruling.run) > self._target
        if ruling.answer is Answer.BROKE or has_slid:
            sizer.too_large = min(sizer.too_large, value if value > max(sizer.works) else math.inf)
            return True
        sizer.add(ruling.run, self._shown(ruling.run))
        if ruling.accepted and self._was_cut_short(ruling):
            sizer.forget_above(value)  # those were stopped at the same cost, which makes the growth look flat
        return ruling.accepted or not sizer.has_stalled

    @property
    def _target(self) -> float:
        return self.bench.gauge.cost_for(ROOM)

    def _shown(self, run: Run) -> float:
        return self.bench.gauge.shown(run.sides, run.reading.cost)

    def _was_cut_short(self, ruling: Ruling) -> bool:
        """So that it may have been far from its end."""
        is_known_to_end = self.step.seen.finishes or not self.bench.gauge.endless
        return is_known_to_end and ruling.run.trial.stopped is Stopped.ENOUGH

    def _is_near_the_target(self, ruling: Ruling) -> bool:
        return 1 / LEAST_MARGIN < self._shown(ruling.run) / self._target < OVERSHOOT and not self._was_cut_short(ruling)

    def _holds_in_every_run(self, confirmed: Confirmed) -> bool:
        """Its reader runs it once, so a good median is too little while a larger size may lift the worst run too."""
        lead = self.bench.gauge.lead if self.bench.gauge.absolute else None
        return lead is None or all(lead.judge(run.sides).holds for run in confirmed.runs)

    def _next_value(self, sizer: Sizer, tried: dict[int, Ruling], too_small: list[int]) -> int:
        is_threshold, highest_cost = self.bench.gauge.absolute, max(sizer.costs.values())
        short = [sizer.works[value] for value in too_small if value in sizer.works]
        least = sizer.value_with(LEAST_MARGIN * max(short)) if short else 1
        is_far = is_threshold and not tried and FAR * highest_cost < self._target
        wanted = math.sqrt(highest_cost * self._target) if is_far else self._target
        value = sizer.rounded_up(max(sizer.value_for(wanted), least if is_threshold else sizer.scale.value))
        falls_short = value in tried and tried[value].has_figures and self._shown(tried[value].run) < self._target
        return sizer.rounded_up(value + 1) if falls_short else value

    def _confirm(self, program: Program, sizer: Sizer | None = None) -> Confirmed | Refusal:
        """The run that found the size is stored, and so counts as the first."""
        ruling = self._test(program, ONE_RUN if self.rehearsing else CONFIRMATION)
        needs_a = self.bench.gauge.oracle.needs.two_sides
        runs = [round.run for round in ruling.rounds if round.run.sides.a or not needs_a]
        if sizer and ruling.has_figures and runs:
            sizer.add(ruling.run, min(map(self._shown, runs)))
        if not ruling.accepted:
            return Refusal(ruling.reason)
        whole = tuple(run for run in runs if not run.trial.stopped) or tuple(runs)
        return Confirmed(self.present(program), program, whole, self.data, ruling.rounds[0].studied)

    def _test(self, program: Program, proof: Proof | None = None) -> Ruling:
        """With no proof, it only tries the size."""
        seconds = self.seconds + SLOWER_TRIAL * self.bench.gauge.seconds_for(self._target)
        before = replace(self.step, seen=replace(self.step.seen, seconds=seconds))
        final = Final(self.present(program), not self.rehearsing, self.data, is_only_sized=proof is None)
        candidate = Candidate(program, before, None, proof or ONE_RUN, is_one_edit=True, final=final)
        return self.bench.test(f"in a fresh process at {knob.value_of(program)}", candidate)
