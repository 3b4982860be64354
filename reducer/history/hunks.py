"""The difference between two trees as hunks, any set of which can be applied to the old tree."""

import difflib
import io
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum

from reducer import deadline
from reducer.history.repository import File, Repository

HEADER = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
# A line that shares this much with the one that it replaces is an edit of that one.
ALIKE = 0.6


class Kind(Enum):
    LINES = "lines"
    MOVE = "a file's new name or mode"
    WHOLE = "a file that is new, deleted, binary, a link or a submodule"


@dataclass(frozen=True)
class Change:
    """Of one file. It is None on the side that lacks it."""

    old_path: str
    path: str
    old: File | None
    new: File | None = field(compare=False)
    """A hunk is the same in any diff that has it, whatever else that diff does to its file."""


@dataclass(frozen=True)
class Hunk:
    change: Change
    kind: Kind
    start: int = 0
    """How many lines of the old file come before it."""
    removed: tuple[bytes, ...] = ()
    added: tuple[bytes, ...] = ()
    new_start: int = field(default=0, compare=False)
    """And how many of the new file."""

    def by_line(self) -> list["Hunk"]:
        """Edits of neighbouring lines, as of two settings or two pins, are one hunk to git and yet stand alone."""
        pairs = list(zip(self.removed, self.added, strict=False))
        is_even = len(self.removed) == len(self.added) > 1
        if not is_even or any(difflib.SequenceMatcher(None, *pair).ratio() < ALIKE for pair in pairs):
            return [self]
        return [
            replace(self, start=self.start + i, removed=(old,), added=(new,), new_start=self.new_start + i)
            for i, (old, new) in enumerate(pairs)
        ]


def changes(repository: Repository, old: str, new: str) -> Iterator[Change]:
    fields = iter(repository.fields("diff-tree", "-r", "-z", "--find-renames", old, new))
    for entry in fields:
        old_mode, new_mode, old_id, new_id, status = entry.removeprefix(":").split()
        old_path = next(fields)
        before, after = File(old_mode, old_id), File(new_mode, new_id)
        path = next(fields) if status.startswith("R") else old_path
        yield Change(old_path, path, None if status == "A" else before, None if status == "D" else after)


def between(repository: Repository, old: str, new: str, only: Collection[str] | None = None) -> list[Hunk]:
    """`only` has the paths of the files to look at, if not all."""
    changed = (change for change in changes(repository, old, new) if only is None or change.path in only)
    return [hunk for change in changed for hunk in hunks_of(repository, change)]


def hunks_of(repository: Repository, change: Change) -> list[Hunk]:
    deadline.check()
    old, new = change.old, change.new
    if not (old and new and old.is_regular and new.is_regular):
        return [Hunk(change, Kind.WHOLE)]
    moves = [Hunk(change, Kind.MOVE)] if (change.old_path, old.mode) != (change.path, new.mode) else []
    if old.id == new.id:
        return moves
    plain = ("--no-color", "--no-ext-diff", "--no-textconv", "--unified=0", "--inter-hunk-context=0", "--histogram")
    headers = HEADER.findall(repository.git("diff", *plain, old.id, new.id))
    if not headers:
        return [Hunk(change, Kind.WHOLE)]
    before, after = _lines(repository, old), _lines(repository, new)
    spans = [(_span(*header[:2]), _span(*header[2:])) for header in headers]
    return moves + [Hunk(change, Kind.LINES, a.start, before[a], after[b], b.start) for a, b in spans]


def _span(first: bytes, count: bytes) -> slice:
    """git counts lines from 1, but gives an empty range the number of the line before it."""
    length = int(count or 1)
    start = int(first) - 1 if length else int(first)
    return slice(start, start + length)


def _lines(repository: Repository, file: File) -> tuple[bytes, ...]:
    return tuple(io.BytesIO(repository.read(file.id)))


def applied(repository: Repository, hunks: Collection[Hunk]) -> dict[str, File | None]:
    """The files of the old tree that these hunks change, each as it then is. None is one that is gone."""
    by_change = defaultdict(list)
    for hunk in hunks:
        by_change[hunk.change].append(hunk)
    gone, written = dict[str, File | None](), dict[str, File | None]()
    for change, own in by_change.items():
        kinds = {hunk.kind for hunk in own}
        gone[change.old_path] = None
        if Kind.WHOLE in kinds:
            written[change.path] = change.new
            continue
        assert change.old and change.new
        lines = list(_lines(repository, change.old))
        for hunk in sorted(own, key=lambda hunk: -hunk.start):
            lines[hunk.start : hunk.start + len(hunk.removed)] = hunk.added
        path, mode = (change.path, change.new.mode) if Kind.MOVE in kinds else (change.old_path, change.old.mode)
        written[path] = File(mode, repository.store(b"".join(lines)))
    return gone | written
