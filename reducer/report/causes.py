"""A line for the live display, on what the search follows. It names the user's code."""

from oracles.faults import Wrong
from oracles.gauges import Gauge
from reducer.findings.finding import Finding
from reducer.program.entry import Entry
from reducer.program.place import PROGRAM_FILE
from reducer.report.titles import mechanism_of


def in_short(gauge: Gauge, entry: Entry, finding: Finding | None = None) -> str:
    """`finding` is the program's."""
    oracle, culprit = gauge.oracle, gauge.cause.culprit
    if finding and not isinstance(oracle, Wrong):
        return f"{mechanism_of(finding)}, at {_place(entry, finding.place.file, finding.place.number)}"
    what = oracle.headline(gauge.original) if isinstance(oracle, Wrong) else str(oracle)
    return f"{what}, at {_place(entry, *culprit.stack[-1])}" if culprit.stack else what


def _place(entry: Entry, file: str, line: int) -> str:
    return "{}:{}".format(*entry.place(str(entry.path) if file == PROGRAM_FILE else file, line))
