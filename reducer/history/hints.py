"""What can be guessed of hunks without a run. It only orders the search, or spares a run that would fail."""

import ast
import keyword
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from reducer.history.hunks import Hunk, Kind
from reducer.history.repository import File, Repository

NAME = re.compile(rb"\b[A-Za-z_]\w*")
COMMENT = re.compile(rb"(?:^|\s)#.*")
KEYWORDS = {word.encode() for word in keyword.kwlist}


def is_idle(hunk: Hunk, used: Collection[str]) -> bool:
    """It is in no file that the program was seen to use, or changes only comments and blank lines."""
    if hunk.change.path not in used and hunk.change.old_path not in used:
        return True
    return hunk.kind is Kind.LINES and _code(hunk.removed) == _code(hunk.added)


def _code(lines: Iterable[bytes]) -> list[bytes]:
    return [code for line in lines if (code := COMMENT.sub(b"", line).rstrip())]


def tied(repository: Repository, hunks: Sequence[Hunk]) -> list[frozenset[Hunk]]:
    """Groups that bring in or take away the same name, as a function and its calls do. A part of one seldom runs."""
    names_in: dict[File | None, set[bytes]] = {None: set()}
    by_name = defaultdict(set)
    for hunk in hunks:
        change = hunk.change
        for file in {change.old, change.new} - names_in.keys():
            assert file
            is_code = file.is_regular and change.path.endswith(".py")
            names_in[file] = _names(repository.read(file.id).splitlines()) if is_code else set()
        before, after = names_in[change.old], names_in[change.new]
        if hunk.kind is Kind.LINES:
            names = (_names(hunk.added) - before) | (_names(hunk.removed) - after)
        else:
            names = {PurePosixPath(path).stem.encode(errors="replace") for path in (change.old_path, change.path)}
        for name in names:
            by_name[name].add(hunk)
    group_of = {hunk: frozenset([hunk]) for hunk in hunks}
    for sharing in by_name.values():
        group = frozenset[Hunk]().union(*{group_of[hunk] for hunk in sharing})
        group_of.update(dict.fromkeys(group, group))
    return [group for group in dict.fromkeys(group_of.values()) if len(group) > 1]


def _names(lines: Iterable[bytes]) -> set[bytes]:
    return set(NAME.findall(b"\n".join(_code(lines)))) - KEYWORDS


def breaks_syntax(repository: Repository, hunks: Collection[Hunk], files: Mapping[str, File | None]) -> bool:
    """Whether `files`, which these hunks make, have Python that is half of an edit: it parses before and after."""
    for change in {hunk.change for hunk in hunks if hunk.kind is Kind.LINES and hunk.change.path.endswith(".py")}:
        between = files.get(change.path) or files[change.old_path]
        if not _parses(repository, between) and _parses(repository, change.old) and _parses(repository, change.new):
            return True
    return False


def _parses(repository: Repository, file: File | None) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            return file is not None and bool(ast.parse(repository.read(file.id)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
