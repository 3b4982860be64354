"""From a step of the search to a repro: polished, anonymous, at full size and confirmed."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from oracles.gauges.base import ROOM
from reducer.claim.candidate import Step
from reducer.claim.judge import Ruling
from reducer.claim.noise import CONFIRMATION, HARMLESS
from reducer.claim.runs import Run
from reducer.editing import presenting
from reducer.editing.offers import cuts
from reducer.findings.finding import Finding
from reducer.passes import POLISH, anonymize, rounding
from reducer.program.edit import Edit, compatible, splice
from reducer.program.program import Program
from reducer.search.halving import TRIALS_PER_CUT, take_most
from reducer.search.trail import EXTRA_SECONDS, SLOWER_TRIAL, Trail
from reducer.stages.confirming import Confirmed, Confirmer, Refusal

# What a confirmation takes, and with two more runs for sizes that miss.
USUAL_RUNS = CONFIRMATION.least_runs + 1
FRESH_RUNS = USUAL_RUNS + 2
# A name or a constant that is left leaks, so halving goes on until each that must stay is found.
TRIALS_FOR_ANONYMITY = 60
# Of the time that is left, each in its turn.
POLISHING_SHARE, RENAMING_SHARE = 0.25, 0.5


@dataclass(frozen=True)
class Choices:
    keep_names: bool = False
    deny: frozenset[str] = frozenset()
    data: tuple[str, ...] = ()
    """Files that the repro may bring along if it cannot do without them."""


@dataclass(frozen=True)
class Fast:
    """The repro with the one edit that makes it fast."""

    text: str
    edit: str
    """In a few words, such as "use `lax.map` in place of `vmap`"."""
    runs: tuple[Run, ...]
    changes_results: bool = False


@dataclass(frozen=True)
class Repro:
    confirmed: Confirmed
    step: Step
    """The same program at the search's scale."""
    trial_seconds: float
    """What a trial takes there."""
    renames: dict[str, str]
    history: list[Program]
    """Only the last has the new names."""
    sizes: frozenset[int] = frozenset()
    """The whole numbers in it that are dimensions or counts."""
    finding: Finding | None = None
    """What `check` finds in the text that is handed over, so it has only that text's names and lines."""
    fast: Fast | None = None


class Needed(NamedTuple):
    confirming: float
    in_all: float


class Closer:
    def __init__(self, trail: Trail, choices: Choices, start_up: float) -> None:
        """`start_up` is the seconds that a fresh process takes before its first line."""
        self.trail, self.choices, self.start_up = trail, choices, start_up

    def seconds_needed(self, ruling: Ruling, scaled: bool) -> Needed:
        gauge, trial = self.trail.gauge, ruling.run.trial
        sides, studies = 1 + gauge.oracle.needs.two_sides, 1 if self.trail.claim.sought else 0
        growth = max(0.0, gauge.seconds_for(gauge.cost_for(ROOM)) - gauge.seconds_for(ruling.cost)) if scaled else 0.0
        runs = sides * (FRESH_RUNS if scaled else USUAL_RUNS) + studies
        confirming = runs * (self.start_up + trial.plain_seconds + growth)
        if self.trail.bench.needs_a_plain_run(trial):
            confirming *= 2
        return Needed(confirming, confirming + (sides + scaled) * TRIALS_PER_CUT * trial.seconds)

    def close(self, length: int) -> Repro | Refusal:
        """Of the last of so many steps. A checkpoint never holds a half-polished step."""
        trail, progress = self.trail.branch(length), self.trail.progress
        progress.stage("polishing")
        if trail.ruling().run.problem or trail.program.knob and not trail.ruling().cost:
            return Refusal(trail.ruling().reason)
        with trail.budget.share(POLISHING_SHARE):
            self._touch_up(trail)
        history, renames = [step.program for step in trail.state.steps], dict[str, str]()
        if not self.choices.keep_names:  # on kept lines too
            with trail.budget.share(RENAMING_SHARE):
                renames = self._anonymize(trail)
        progress.stage("confirming")
        ruling, found = trail.ruling(), Refusal("")
        present = partial(
            presenting.present, oracle=trail.gauge.oracle, evidence=trail.evidence(), sides=ruling.run.sides
        )
        for data in dict.fromkeys(((), self.choices.data)):
            confirmer = Confirmer(trail.bench, trail.step, present, self._seconds(trail), data)
            confirmed = confirmer.at_full_size(ruling)
            if isinstance(confirmed, Confirmed):
                seconds, sizes = ruling.run.trial.seconds, rounding.sizes_in(trail.program, trail.evidence())
                return Repro(confirmed, trail.step, seconds, renames, [*history, trail.program], sizes)
            found = confirmed
        return found

    def survives_scaling_up(self, length: int) -> bool:
        trail = self.trail.branch(length)
        confirmer = Confirmer(trail.bench, trail.step, lambda p: p.source, self._seconds(trail), rehearsing=True)
        return trail.ruling().accepted and isinstance(confirmer.at_full_size(trail.ruling()), Confirmed)

    def _seconds(self, trail: Trail) -> float:
        return trail.state.steps[0].seen.seconds + SLOWER_TRIAL * (self.start_up + EXTRA_SECONDS)

    def _touch_up(self, trail: Trail) -> None:
        for touch in POLISH:
            edits = cuts(trail.program, trail.evidence(), [touch])
            take_most(trail, edits, partial(_spliced, trail.program), proof=HARMLESS)
        if not self.choices.keep_names:
            edits = list(rounding.to_one_digit(trail.program))
            take_most(trail, edits, partial(_spliced, trail.program), proof=HARMLESS)

    def _anonymize(self, trail: Trail) -> dict[str, str]:
        """Returns the new names. Where nothing is left to change, a further attempt costs no trial."""
        renames = {old: new for way in anonymize.Way for old, new in self._rename(trail, way).items()}
        for is_nearest in (True, False):
            edits = list(rounding.to_two_digits(trail.program, trail.evidence(), is_nearest))
            take_most(trail, edits, partial(_spliced, trail.program), TRIALS_FOR_ANONYMITY, HARMLESS)
        return renames

    def _rename(self, trail: Trail, way: anonymize.Way) -> dict[str, str]:
        # A line that a stopped trial did not reach still runs in the repro.
        program, evidence = trail.program, replace(trail.evidence(), cut_short=bool(trail.ruling().run.trial.stopped))
        renames = anonymize.renames(program, evidence, self.choices.deny, way)

        def new_names(edits: list[Edit]) -> dict[str, str]:
            made = set(edits)
            return {old: new for old, (new, edit) in renames.items() if edit in made}

        def renamed(edits: list[Edit]) -> Program:
            names = new_names(edits)
            return replace(_spliced(program, edits), timed=tuple(names.get(name, name) for name in program.timed))

        edits = compatible(edit for _, edit in renames.values())
        return new_names(take_most(trail, edits, renamed, TRIALS_FOR_ANONYMITY, HARMLESS))


def _spliced(program: Program, edits: list[Edit]) -> Program:
    return program.with_source(splice(program.source, (change for edit in edits for change in edit.changes)))
