"""Which change made a program slow: as data, as JSON and in words."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, NamedTuple

from oracles.units import show
from reducer.history.commits import Stretch
from reducer.history.locating import Spot
from reducer.history.repository import Commit
from reducer.report.diagnosis import WORDS
from reducer.report.result import FORMAT

# A bad end that costs this many times what the guilty hunks explain has another regression.
ANOTHER_STEP = 1.5
MOST_PLACES_NAMED = 5


class Ending(Enum):
    FOUND = "found"
    NOT_SLOW = "not slow"
    ALREADY_SLOW = "already slow"
    GRADUAL = "gradual"
    OUT_OF_TIME = "out of time"


STATUSES = {Ending.FOUND: "found", Ending.NOT_SLOW: "not_slow", Ending.ALREADY_SLOW: "not_slow"}


class Tried(NamedTuple):
    commit: Commit
    figure: float | None
    is_slow: bool | None
    """None if it does not run."""


class Pin(NamedTuple):
    package: str
    old: str
    new: str


class Form(NamedTuple):
    """The program as it ran: the last fast commit with a patch, and the releases that were installed for it."""

    patch: bytes
    pins: tuple[str, ...]


@dataclass(frozen=True)
class Blame:
    ending: Ending
    oracle: str = ""
    metric: str = ""
    unit: str = ""
    function: str = ""
    """That the figures are of, if not of the whole program."""
    is_fault: bool = False
    tried: tuple[Tried, ...] = ()
    stretch: Stretch | None = None
    commit: Commit | None = None
    """That made the guilty change."""
    diff: str = ""
    """The guilty hunks, against the last fast commit."""
    spots: tuple[Spot, ...] = ()
    spots_as_made: tuple[Spot, ...] = ()
    """The same in `commit`. Its author has that one, and may lack the bad end, which CI often makes by a merge."""
    forms: Mapping[str, Form] = field(default_factory=dict)
    """By side: A lacks the guilty hunks, and B has them."""
    pair_oracle: str = ""
    """Under which those two can be reduced together, if there is one."""
    of_hunks: int = 0
    good: float | None = None
    bad: float | None = None
    without: float | None = None
    """The figure of the last fast commit."""
    with_them: float | None = None
    is_cut_short: bool = False
    """A slow run was stopped once it had met the threshold, so its whole cost is not known."""
    pin: Pin | None = None
    releases: dict[str, Any] | None = None
    """The result of bisecting that package."""
    notes: tuple[str, ...] = ()
    go_on: str = ""
    """The options that go on from where the budget ended."""
    trials: int = 0

    def without_private_text(self) -> "Blame":
        """Ids, line numbers and figures stay. They tell whoever has the repository where to look."""

        def bare(commit: Commit) -> Commit:
            return replace(commit, subject="")

        stretch = self.stretch and replace(self.stretch, good=bare(self.stretch.good), bad=bare(self.stretch.bad))
        return replace(
            self,
            oracle="",
            function=self.function and "one function",
            tried=(),
            stretch=stretch and replace(stretch, between=tuple(map(bare, stretch.between))),
            commit=self.commit and bare(self.commit),
            diff="",
            spots=tuple(spot._replace(file="") for spot in self.spots_as_made),
            spots_as_made=(),
            forms={},
            releases=self.releases and {key: self.releases[key] for key in ("last_good", "first_bad")},
            notes=(),
        )

    @property
    def commit_ids(self) -> set[str]:
        """All that it may mention."""
        ends = (self.stretch.good, self.stretch.bad) if self.stretch else ()
        commits = (*ends, self.commit, *(tried.commit for tried in self.tried))
        return {commit.name for commit in commits if commit and commit.id}

    @property
    def _words(self) -> tuple[str, str]:
        return ("bad", "good") if self.is_fault else ("slow", "fast")

    def rows(self) -> list[str]:
        """One for each commit that was tried."""

        def row(tried: Tried) -> str:
            commit, verdict = tried.commit, "skipped" if tried.is_slow is None else self._words[not tried.is_slow]
            name, subject = (commit.name, commit.subject) if commit.id else ("", "(uncommitted changes)")
            return f"{name:<10} {self._shown(tried.figure):>12}  {verdict:<7}  {subject}".rstrip()

        return list(map(row, self.tried))

    def _shown(self, figure: float | None) -> str:
        return "" if figure is None or self.is_fault else show(figure, self.unit)

    @property
    def ended_before_narrowing(self) -> bool:
        """Then `spots` are all the hunks of the commit, and nothing is known against any one of them."""
        return self.ending is Ending.OUT_OF_TIME and len(self.spots) == self.of_hunks > 1

    @property
    def headline(self) -> str:
        """Of a result with hunks."""
        commit, stretch, slow = self.commit, self.stretch, self._words[0]
        assert commit and stretch
        count = len(self.spots)
        if stretch.is_behind:
            return f"It is {slow} because it lacks a change that {stretch.good.name} has. Merge that, or rebase."
        subject = f' ("{commit.subject}")' if commit.subject else ""
        where = f"commit {commit.name}{subject}" if commit.id else "your uncommitted changes"
        if self.ended_before_narrowing:
            return f"The cause is in {where}."
        share = "The one hunk" if self.of_hunks == 1 else f"{count} of the {self.of_hunks} hunks"
        makes = "makes it" if count == 1 else "together make it"
        places = ", ".join([*map(str, self.spots[:MOST_PLACES_NAMED]), *["..."] * (count > MOST_PLACES_NAMED)])
        return f"{share} in {where} {makes} {'go wrong' if self.is_fault else slow}: {places}."

    @property
    def figures(self) -> str:
        """What the hunks do to the last fast commit."""
        assert self.stretch
        them = "this hunk" if len(self.spots) == 1 else "these hunks"
        base = f"The last {self._words[1]} commit is {self.stretch.good.name}."
        if self.is_fault or self.without is None or self.with_them is None:
            return f"{base} With only {them} applied to it, it {'goes wrong' if self.is_fault else 'is slow'}."
        return f"{base} With only {them} applied to it, {self._goes(self.without, self.with_them)}."

    @property
    def rise(self) -> str:
        """From the good end to the bad one, if a change was found that has figures."""
        if not (self.spots and self.unit) or self.is_fault or self.good is None or self.bad is None:
            return ""
        return self._goes(self.good, self.bad)

    def _goes(self, *figures: float) -> str:
        what = WORDS.get(self.metric, "figure")
        what = f"ratio of {what}" if self.unit == "ratio" else what
        whose = f" of {self.function}" if self.function else ""
        before, after = (self._shown(figure).partition(" compile")[0] for figure in figures)
        return f"the {what}{whose} goes from {before} to {after}" + (" or more" if self.is_cut_short else "")

    @property
    def further(self) -> list[str]:
        """What else the reader of a result with hunks should know."""
        lines = []
        if self.pin:
            lines.append("That changes {} from {} to {}.".format(*self.pin))
        if self.pin and self.releases and self.releases["first_bad"]:
            lines[-1] += f" Its first {self._words[0]} release is {self.releases['first_bad']}."
        are_costs = not (self.is_fault or self.is_cut_short)
        if are_costs and self.bad and self.with_them and self.bad > ANOTHER_STEP * self.with_them:
            lines.append(f"With all changes it is {self._shown(self.bad)}, so another change adds to it.")
        if self.ended_before_narrowing:
            lines.append(f"The budget ended before the {self.of_hunks} hunks were narrowed down.")
        elif self.ending is Ending.OUT_OF_TIME:
            lines.append("The budget ended the search, so fewer hunks may do.")
        return lines

    @property
    def why_no_hunks(self) -> str:
        assert self.stretch
        good, bad, (slow, fast) = self.stretch.good.name, self.stretch.bad.name, self._words
        if self.ending is Ending.ALREADY_SLOW:
            return f"It is already {slow} in {good}."
        if self.ending is Ending.NOT_SLOW:
            figures = f": {self._shown(self.bad)}, against {self._shown(self.good)} in {good}" * bool(self.unit)
            return f"It does not meet {self.oracle or 'the oracle'} in {bad}{figures}. There is nothing to bisect."
        if self.ending is Ending.GRADUAL:
            return (
                f"No one change stands out from the noise. It goes from {self._shown(self.good)} to "
                f"{self._shown(self.bad)} little by little, and passes the threshold in {bad}."
            )
        known = f" It is {fast} in {good} and {slow} in {bad}." if self.bad is not None else ""
        return f"The budget ended before the change was found.{known}"

    @property
    def advice(self) -> str:
        """For the user of the command."""
        if self.ending is Ending.OUT_OF_TIME:
            return "To go on, give a larger --budget" + (f" and {self.go_on}" if self.go_on else ".")
        if self.pair_oracle and self.stretch and not self.pin:
            good, bad = self.stretch.good, self.stretch.bad
            sides = ["--a", f"git:{good.name}", *(["--b", f"git:{bad.name}"] if bad.id else [])]
            words = shlex.join([*sides, "--oracle", self.pair_oracle])
            return f"For a repro of the two forms, give `reduce` the same program and {words}"
        return "Give an earlier --good." if self.ending is Ending.ALREADY_SLOW else ""

    @property
    def sentences(self) -> list[str]:
        return [self.headline, self.figures, *self.further] if self.spots else [self.why_no_hunks]

    def as_json(self) -> dict[str, Any]:
        def row(tried: Tried) -> dict[str, Any]:
            outcome = {"figure": tried.figure, "slow": tried.is_slow}
            skipped = {"skipped": "the program fails in it"}
            return _named(tried.commit) | (skipped if tried.is_slow is None else outcome)

        return {
            "format": FORMAT,
            "status": STATUSES.get(self.ending, "unconfirmed"),
            "oracle": self.oracle,
            "unit": self.unit,
            "function": self.function or None,
            "last_good": _named(self.stretch.good) if self.commit and self.stretch else None,
            "first_bad": self.commit and _named(self.commit),
            "diff": self.diff,
            "hunks": [spot._asdict() for spot in self.spots],
            "of_hunks": self.of_hunks,
            "figures": {"good": self.good, "bad": self.bad, "without": self.without, "with": self.with_them},
            "pin": self.pin and self.pin._asdict(),
            "releases": self.releases,
            "tried": list(map(row, self.tried)),
            "trials": self.trials,
            "timed_out": self.ending is Ending.OUT_OF_TIME,
            "message": " ".join([*self.sentences, *self.notes]),
        }


def _named(commit: Commit) -> dict[str, Any]:
    """The working tree has no id."""
    return {"commit": commit.name if commit.id else None, "subject": commit.subject}
