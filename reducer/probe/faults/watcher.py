"""What the hooks tell a watcher. As it stands, it looks for nothing."""

from __future__ import annotations

import dis
import linecache
from collections.abc import Callable, Sequence
from typing import Any

from ..ownership import is_users
from ..recorder import Record, Recorder, columns


class Watcher:
    def __init__(self, recorder: Recorder, job: dict[str, Any]) -> None:
        self.recorder, self.job = recorder, job
        self.has_seen_enough = False

    def before(self, phase: str, record: Record) -> None:
        """A computation is about to be lowered, compiled or run."""

    def run(self, record: Record, jaxpr: Any, arguments: Sequence[Any], execute: Callable[[], Any]) -> Any:
        return execute()

    def explains(self, error: BaseException) -> bool:
        """Whether the program's ending with this is part of what is looked for, as with an assertion on a result."""
        return False

    def is_a_check(self, error: BaseException) -> bool:
        """Whatever the user's own program ends with once it has the fault is taken for one."""
        is_known = isinstance(error, (AssertionError, SystemExit)) or type(error).__name__ == self.job["ends_with"]
        return is_known or self.job["original"]

    def report(self) -> dict[str, Any]:
        return {}

    def here(self, name: str) -> dict[str, Any]:
        """A culprit at the program's current line."""
        frames = self.recorder.users_frames()[::-1]
        return culprit(name, [(frame.f_code, frame.f_lineno, frame.f_lasti) for frame in frames])


def entries_of(error: BaseException) -> list[Any]:
    """Its traceback's, outermost first."""
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def is_raised_by_the_program(error: BaseException) -> bool:
    """By a `raise` or an `assert` of its own, or by its call of `sys.exit`."""
    if not (entries := entries_of(error)):
        return False
    code, instruction = entries[-1].tb_frame.f_code, entries[-1].tb_lasti
    is_on_purpose = isinstance(error, SystemExit) or dis.opname[code.co_code[instruction]] == "RAISE_VARARGS"
    return is_on_purpose and is_users(code.co_filename)


def culprit(name: str, frames: Sequence[tuple[Any, int, int]]) -> dict[str, Any]:
    """`frames` are the user's, outermost first, as code, line and instruction."""
    stack = [(code.co_filename, line) for code, line, _ in frames]
    return {
        "name": name,
        "stack": stack,
        "columns": [columns(code, instruction) for code, _, instruction in frames],
        "defined_in": stack[-1][0] if stack else "",
        "distinction": " ".join(linecache.getline(*stack[-1]).split()) if stack else "",
    }
