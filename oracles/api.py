"""The interface that built-in oracles and plugins share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from oracles.measurement import Sides


class OracleError(Exception):
    """An oracle that cannot be read, found or evaluated. The message is for the user."""


@dataclass(frozen=True)
class Needs:
    """What a trial must collect for an oracle."""

    focus: str = "wall_time"
    """The metric that picks the culprit."""
    reads: tuple[str, ...] = ()
    """Other metrics that are read. Name `run_time` here if it is not the focus: it costs extra to measure."""
    two_sides: bool = False
    hlo: bool = False
    calls: tuple[str, ...] = ()
    """Names of the program's callables to time."""
    metrics: Mapping[str, Callable[[list[Any], dict[str, Any]], float]] = field(default_factory=dict)
    """Extra metrics. Each function is sent to the trial as source, and called there once the program has ended,
    with the outputs of the last computation and the program's global variables."""


@dataclass(frozen=True)
class Verdict:
    holds: bool
    figure: float | None = None
    threshold: float | None = None
    noisy: bool = False

    @classmethod
    def above(cls, figure: float, threshold: float, *, noisy: bool = True) -> "Verdict":
        """Holds if the figure exceeds the threshold. A noisy figure that comes close is measured again."""
        return cls(figure > threshold, figure, threshold, noisy)

    @property
    def margin(self) -> float:
        """How many times over the oracle is met."""
        if self.figure is None or not self.threshold or self.threshold < 0:
            return float("inf") if self.holds else 0.0
        return self.figure / self.threshold


class Oracle(ABC):
    needs = Needs()

    @abstractmethod
    def judge(self, sides: Sides) -> Verdict:
        """Whether a program that ran without an error is still interesting."""

    def slide(self, original: Sides, candidate: Sides) -> str | None:
        """Why a candidate that meets the oracle is another bug than the original's, if it is."""
        return None
