"""What is known of a trial whose process ended without a result."""

import re
import signal
from collections.abc import Mapping
from typing import Any

from oracles.builtin import Script

KILLED = {
    "time": "it ran out of time, in native code that could not be interrupted. A larger --budget gives it longer",
    "memory": (
        "it used more memory than a trial may, which is 90% of what this machine, or its container, had free. "
        "Free some, or start from a smaller size"
    ),
    "output": "it flooded its output: an edited program may print 256 MiB. Have the program print less",
}
# The others come from outside, as when the system runs out of memory.
FATAL = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV, signal.SIGTRAP)
# As abseil writes it, and as older releases did.
FAILED_CHECK = re.compile(r"(?:^F\d+ | F ).*?([\w.-]+):\d+\] (.*)|(?:^(LLVM) ERROR: (.*))", re.MULTILINE)


def as_error(reply: Mapping[str, Any]) -> dict[str, Any]:
    status = reply["status"]
    if reply["killed"]:
        return {"error": KILLED[reply["killed"]], "stopped": "time" if reply["killed"] == "time" else None}
    ending = f"its process ended abruptly ({status})"
    if status is not None and status < 0:
        ending = f"it was killed by a signal ({signal.strsignal(-status)})"
    return {"error": f"{reply['stderr'][-2000:]}{ending}"}


def is_fatal(reply: Mapping[str, Any]) -> bool:
    return -(reply["status"] or 0) in FATAL


def as_fault(reply: Mapping[str, Any], last_words: Mapping[str, Any]) -> dict[str, Any]:
    """`last_words` are what the probe noted before the last thing that it handed to XLA."""
    check = FAILED_CHECK.search(reply["stderr"])
    where, message = [part for part in check.groups() if part is not None] if check else ("", "")
    fault = {"what": signal.Signals(-reply["status"]).name, "where": where, "message": message}
    metrics = {**Script.NO_FIGURES, "executions": 0.0}
    return {"installed": {}, **last_words, "metrics": metrics, "fault": {**last_words.get("fault", {}), **fault}}
