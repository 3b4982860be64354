"""The cost by line and by function, as a line profiler shows it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from reducer.findings import comparing
from reducer.probe.costs.messages import Cost, Line, Spot, Study

SHOWN = 8
LEAST_SHOWN_SHARE = 0.02


@dataclass(frozen=True)
class Row:
    line: Line
    metric: str
    cost: float
    """Of the operations that this very line makes, without those of the user's functions that it calls."""
    share: float
    on_side_a: float | None = None
    function: str = ""
    """In a row for a whole function, whose `line` calls it."""
    inside: str = ""
    """For time in Python: the function of jax or a library that has most of it."""
    is_estimate: bool = False


def by_line(a: Sequence[Study] | None, b: Sequence[Study]) -> list[Row]:
    """In the order of the files. The studies are all of time, or all of memory."""
    functions, rows = comparing.matched(a or (), b), list[Row]()
    whole = sum(function.costs[1] for function in functions) or 1
    for kind in Cost:
        ours = [study for function in functions for study in function.b if study.kind is kind]
        theirs = [study for function in functions if any(s.kind is kind for s in function.b) for study in function.a]
        before = _by_innermost(comparing.as_on_side_b(theirs, ours))
        estimated = {spot.stack[0] for study in ours if study.is_estimate for spot in study.spots if spot.stack}
        for line, spots in _by_innermost(spot for study in ours for spot in study.spots).items():
            cost, path = sum(spot.cost for spot in spots), max(spots, key=lambda spot: spot.cost).path
            on_side_a = None if a is None else sum(spot.cost for spot in before.get(line, ()))
            inside = path[-1] if path and kind is Cost.PYTHON else ""
            rows.append(Row(line, kind.value, cost, cost / whole, on_side_a, "", inside, line in estimated))
    shown = sorted((row for row in rows if row.share >= LEAST_SHOWN_SHARE), key=lambda row: -row.cost)[:SHOWN]
    return sorted(shown, key=lambda row: (row.line.file, row.line.number))


def by_function(a: Sequence[Study], b: Sequence[Study]) -> list[Row]:
    """On both sides. The one that grew most comes first."""
    functions = [function for function in comparing.matched(a, b) if function.b and function.b[0].stack]
    whole = sum(function.costs[1] for function in functions) or 1
    rows = [
        Row(
            each.b[0].stack[0],
            each.b[0].kind.value,
            each.costs[1],
            each.costs[1] / whole,
            each.costs[0],
            each.b[0].function,
        )
        for each in functions
    ]
    return [row for row in rows if row.share >= LEAST_SHOWN_SHARE][:SHOWN]


def _by_innermost(spots: Iterable[Spot]) -> dict[Line, list[Spot]]:
    groups = defaultdict(list)
    for spot in spots:
        if spot.stack:
            groups[spot.stack[0]].append(spot)
    return groups
