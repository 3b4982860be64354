"""A line for the live display, on what the search follows. It names the user's code."""

from oracles.faults import Wrong
from oracles.gauges import Gauge
from reducer.program.entry import Entry
from reducer.program.place import PROGRAM_FILE


def in_short(gauge: Gauge, entry: Entry) -> str:
    oracle, culprit = gauge.oracle, gauge.cause.culprit
    what = oracle.headline(gauge.original) if isinstance(oracle, Wrong) else listed(gauge.cause.hot_spots)
    return (what or str(oracle)) + (f", at {_place(entry, *culprit.stack[-1])}" if culprit.stack else "")


def _place(entry: Entry, file: str, line: int) -> str:
    return "{}:{}".format(*entry.place(str(entry.path) if file == PROGRAM_FILE else file, line))


def listed(hot_spots: dict[str, float]) -> str:
    return "; ".join(name if share == 1 else f"{name} ({share:.0%})" for name, share in hot_spots.items())
