"""What the hooks tell a watcher. As it stands, it looks for nothing."""

from __future__ import annotations

import linecache
from collections.abc import Callable, Sequence
from typing import Any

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
