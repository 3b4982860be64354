"""The seconds that each instruction of a compiled computation takes, from jax's profiler."""

from __future__ import annotations

import glob
import gzip
import json
import tempfile
import threading
from collections.abc import Callable

import jax

from ..profiles import CONTAINERS, Event, by_instruction, events_of_trace
from .hlo import Module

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
    named = by_instruction(events, ran_on_cpu=jax.default_backend() == "cpu")
    seconds = {name: time for name, time in named.items() if name in module.instructions}
    # A loop's event spans those of its rounds, unless XLA made one kernel of it.
    return {
        name: time
        for name, time in seconds.items()
        if module.instructions[name].opcode not in CONTAINERS
        or not any(inner.name in seconds for inner in module.inside(module.instructions[name]))
    }


def _events(run: Callable[[], None], patience: float | None) -> tuple[list[Event], bool]:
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
            return events_of_trace(json.load(file)["traceEvents"]), has_ended
