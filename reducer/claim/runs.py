"""What has been measured of a candidate."""

from dataclasses import dataclass
from enum import IntEnum

from oracles import Sides
from oracles.reading import Reading
from reducer.program.program import Program
from reducer.trials.trial import Trial


@dataclass(frozen=True)
class Run:
    program: Program
    trial: Trial
    """Side B's."""
    sides: Sides
    reading: Reading = Reading()
    problem: str | None = None
    """Why it gave no figure."""
    is_late: bool = False
    """The budget had ended by then, so a problem is not the program's."""
    watched: bool = False
    """Its trial gathered evidence."""


class Part(IntEnum):
    """The trials of one round, in the order in which they are made."""

    SIDE_B = 1
    SIDE_A = 2
    LOWER = 3
    """With the knob turned down."""
    STUDY = 4
    """A step is studied in the trial of side B. A repro is timed undisturbed, and studied in a trial of its own."""


@dataclass(frozen=True)
class Round:
    """A candidate is measured in one round, or in several if noise leaves a check in doubt."""

    run: Run
    """With side A, once that has run."""
    lower: Run | None = None
    studied: Run | None = None

    def has(self, part: Part) -> bool:
        parts = {Part.SIDE_B: self.run, Part.SIDE_A: self.run.sides.a, Part.LOWER: self.lower, Part.STUDY: self.studied}
        return parts[part] is not None

    @property
    def failed(self) -> Run | None:
        return next((run for run in (self.run, self.lower, self.studied) if run and run.problem), None)
