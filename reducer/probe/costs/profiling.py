"""The seconds that each instruction of a compiled computation takes, from jax's profiler."""

from __future__ import annotations

import glob
import gzip
import json
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import jax

from .hlo import CONTAINERS, Module

# Nothing tells how many rounds a `while` loop has, and each leaves events. So it is first watched for these seconds.
FIRST_LOOK = 0.1
ENOUGH_EVENTS = 10_000


def seconds_by_instruction(
    module: Module, ready: Callable[[], Callable[[], None]], may_flood: bool
) -> dict[str, float]:
    """Empty if this back end does not tell."""
    patience = FIRST_LOOK if may_flood else None
    while True:
        events, has_ended = _events(ready(), patience)
        if has_ended or patience is None or len(events) > ENOUGH_EVENTS:
            break
        patience *= 8
    seconds = _durations(events, module)
    # A loop's event spans those of its rounds, unless XLA made one kernel of it.
    return {
        name: time
        for name, time in seconds.items()
        if module.instructions[name].opcode not in CONTAINERS
        or not any(inner.name in seconds for inner in module.inside(module.instructions[name]))
    }


def _events(run: Callable[[], None], patience: float | None) -> tuple[list[dict[str, Any]], bool]:
    with tempfile.TemporaryDirectory() as folder:
        thread = threading.Thread(target=run, daemon=True)
        with jax.profiler.trace(folder):
            thread.start()
            thread.join(patience)
            has_ended = not thread.is_alive()
        thread.join()
        files = glob.glob(f"{folder}/**/*.trace.json.gz", recursive=True)
        if not files:
            return [], True
        with gzip.open(files[0]) as file:
            return json.load(file)["traceEvents"], has_ended


def _durations(events: list[dict[str, Any]], module: Module) -> dict[str, float]:
    processes = {e["pid"]: e["args"]["name"] for e in events if e.get("name") == "process_name"}
    timed = sorted((event for event in events if event.get("ph") == "X"), key=lambda event: event["ts"])
    # On an accelerator, the host's event for an instruction covers only its launch.
    timed = [event for event in timed if processes.get(event["pid"], "").startswith("/device")] or timed
    seconds, ends = defaultdict[str, float](float), dict[str, float]()
    for event in timed:
        name = event.get("args", {}).get("hlo_op") or event["name"]
        if name in module.instructions:
            seconds[name] += event.get("dur", 0) / 1e6
            ends[name] = event["ts"] + event.get("dur", 0)
        elif (started := name.removeprefix("end: ")) in ends:  # it handed its work to other threads
            seconds[started] += max(0, event["ts"] - ends.pop(started)) / 1e6
    return seconds
