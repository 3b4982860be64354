"""Follows the culprit's call site through edits, so that no other computation can stand in for it."""

import functools
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from oracles import Computation
from oracles.reading import AtPlace

# How a trial's stack names the file that was run.
PROGRAM_FILE = "<program>"
WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class Site:
    """Where a computation is called from, and what tells it from others on the same line."""

    lines: tuple[int, ...]
    name: str
    operations: tuple[str, ...]

    @classmethod
    def of(cls, computation: Computation) -> "Site":
        lines = tuple(line for file, line in computation.stack if file == PROGRAM_FILE)
        return cls(lines, computation.name, tuple(computation.operations))

    def likeness(self, lines: Collection[int], other: "Site") -> float:
        operations, same_name = _overlap(self.operations, other.operations), self.name == other.name
        # The line outweighs either of the others, but not a computation that has not changed at all.
        return 3 * (_overlap(self.lines, lines) + (same_name and operations == 1)) + operations + same_name


@dataclass(frozen=True)
class Place:
    culprit: Site
    rivals: tuple[Site, ...]

    @classmethod
    def of(cls, culprit: Computation, computations: Iterable[Computation]) -> "Place":
        return cls(Site.of(culprit), tuple(Site.of(other) for other in computations if other is not culprit))

    def lasting_name(self, before: str, after: str) -> str:
        """The culprit's, unless the edit may have changed it. One that the program never spelled is a library's."""
        name = self.culprit.name
        return name if name in WORD.findall(after) or name.isidentifier() and name not in WORD.findall(before) else ""

    def rival_lines(self, before: str, after: str) -> tuple[int, ...]:
        """Those of the edited source that still read as a line from which only rivals were called."""
        old = [line.strip() for line in before.split("\n")]
        texts = {old[rival.lines[-1] - 1] for rival in self.rivals if rival.lines}
        texts -= {old[line - 1] for line in self.culprit.lines}
        return tuple(number for number, line in enumerate(after.split("\n"), 1) if line.strip() in texts)

    def after_edit(self, before: str, after: str) -> AtPlace:
        """Tells whether a computation of the edited source descends from the culprit, rather than from a rival."""
        old, new = ([line.strip() for line in source.split("\n")] for source in (before, after))

        @functools.cache
        def earlier(line: int) -> int:
            # Renaming changes every word, and nothing else.
            if len(old) == len(new) and WORD.sub("", old[line - 1]) == WORD.sub("", new[line - 1]):
                return line
            return _earlier_line(old, new, line)

        def at_place(computation: Computation) -> bool:
            site = Site.of(computation)
            lines = [earlier(line) for line in site.lines]
            return all(self.culprit.likeness(lines, site) >= rival.likeness(lines, site) for rival in self.rivals)

        return at_place


def _earlier_line(old: list[str], new: list[str], line: int) -> int:
    """The nearest with the same text; for a line that changed, the likest of those that went."""
    text, staying = new[line - 1], set(new)
    words, expected = WORD.findall(text), line * len(old) / len(new)
    same = [number for number, other in enumerate(old, 1) if other == text]
    gone = [number for number, other in enumerate(old, 1) if other not in staying]
    return max(same or gone, key=lambda n: (_overlap(words, WORD.findall(old[n - 1])), -abs(n - expected)), default=0)


def _overlap(ours: Collection[object], theirs: Collection[object]) -> float:
    return len(set(ours) & set(theirs)) / max(1, len({*ours, *theirs}))
