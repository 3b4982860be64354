"""Where guilty hunks are: in which commit, and at which lines today."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from reducer.history import hunks
from reducer.history.commits import Stretch
from reducer.history.hunks import Hunk, Kind
from reducer.history.repository import SHORT_ID, Commit, Repository


class Spot(NamedTuple):
    """Where a hunk is at the bad end. Its lines are 0 if it is about a whole file."""

    file: str
    file_id: str
    """git's, of its content."""
    line: int
    end_line: int

    def __str__(self) -> str:
        lines = f":{self.line}" if self.line == self.end_line else f":{self.line}-{self.end_line}"
        return (self.file or f"file {self.file_id}") + (lines if self.line else "")


def commit_with(repository: Repository, guilty: Sequence[Hunk], stretch: Stretch) -> Commit:
    """A commit that does not run may still be the one that made the change."""
    for commit in stretch.between:
        own = hunks.between(repository, stretch.good.tree, commit.tree, {hunk.change.path for hunk in guilty})
        if set(guilty) <= {*own, *(line for hunk in own for line in hunk.by_line())}:
            return commit
    return stretch.bad


def spots(repository: Repository, guilty: Sequence[Hunk], made_in: Commit, end: Commit) -> tuple[Spot, ...]:
    """Later commits may have moved their lines, and the user has the end before them."""
    later = {change.old_path: change for change in hunks.changes(repository, made_in.tree, end.tree)}
    edits_of = functools.cache(lambda path: hunks.hunks_of(repository, later[path]) if path in later else [])
    committed = repository.files(end.last_commit)

    def spot(hunk: Hunk) -> Spot:
        edits, change = edits_of(hunk.change.path), later.get(hunk.change.path, hunk.change)
        file = committed.get(change.path) or hunk.change.new or hunk.change.old
        assert file
        # Lines that were only removed are shown at the one before them.
        lines = (hunk.new_start + bool(hunk.added), hunk.new_start + len(hunk.added))
        first, last = (max(1, _followed(line, edits)) if hunk.kind is Kind.LINES else 0 for line in lines)
        return Spot(change.path, file.id[:SHORT_ID], first, last)

    return tuple(map(spot, guilty))


def _followed(line: int, edits: Sequence[Hunk]) -> int:
    """Its number after the edits, or that of what took its place."""
    shift = 0
    for hunk in edits:
        if hunk.start < line <= hunk.start + len(hunk.removed):
            return hunk.new_start + min(line - hunk.start, len(hunk.added))
        if hunk.start < line:
            shift += len(hunk.added) - len(hunk.removed)
    return line + shift
