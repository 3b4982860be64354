"""The file of a stored baseline. Format 1 has only totals, with a wall time and a run time that watching inflated."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from oracles.measurement import METRICS
from reducer.errors import ReduceError
from reducer.gate.figures import OF_A_FUNCTION, Figures, Function, together

FORMAT = 2
STORE_AGAIN = "Store it again with `reduce triage --save-baseline`."
# Watching a call added at most this multiple of the run time that it was given, to a wall time of format 1.
MOST_INFLATION = 10


@dataclass(frozen=True)
class Stored:
    figures: Figures
    is_inflated: bool = False

    @property
    def at_least(self) -> Figures:
        """The lowest figures that plain `python` may have had."""
        if not self.is_inflated:
            return self.figures
        totals = self.figures.totals
        wall, compiling, running = totals["wall_time"], totals["compile_time"], totals["run_time"]
        # Watching added more to the time between the runs than to the runs.
        least_running = max(0.0, running - max(0.0, wall - compiling - running))
        least_wall = min(wall, max(compiling + least_running, wall - MOST_INFLATION * running))
        return replace(self.figures, totals={**totals, "run_time": least_running, "wall_time": least_wall})


def read(path: Path) -> dict[str, Stored]:
    """By program name."""
    try:
        document = json.loads(path.read_text(encoding="utf-8-sig"))
        if document["format"] > FORMAT:
            raise ReduceError(
                f"{path.name} is from a newer release of reduce. Upgrade, or store it again with --save-baseline."
            )
        return {name: _program(raw, document["format"]) for name, raw in document["programs"].items()}
    except FileNotFoundError:
        raise ReduceError(
            f"There is no baseline {path.name} yet. Store one with `reduce triage --save-baseline`."
        ) from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ReduceError(f"{path.name} is not a baseline, or has a figure that is no number. {STORE_AGAIN}") from None


def _program(raw: Mapping[str, Any], version: int) -> Stored:
    if version < FORMAT:
        return Stored(Figures(_numbers(raw, METRICS)), is_inflated=True)
    functions = {
        Function(f["name"], f["defined_in"], f["distinction"], f["eager"]): together([_numbers(f, OF_A_FUNCTION)])
        for f in raw["functions"]
    }
    return Stored(Figures(_numbers(raw, METRICS), functions, raw["device"]))


def _numbers(raw: Mapping[str, Any], metrics: Iterable[str]) -> dict[str, float]:
    numbers = {metric: float(raw[metric]) for metric in metrics}
    if not all(0 <= number < math.inf for number in numbers.values()):
        raise ValueError("nothing is over a limit of NaN or infinity")
    return numbers


def as_text(programs: Mapping[str, Figures]) -> str:
    return json.dumps({"format": FORMAT, "programs": {name: _raw(each) for name, each in programs.items()}}, indent=2)


def _raw(figures: Figures) -> dict[str, Any]:
    functions = [
        {"name": f.name, "defined_in": f.defined_in, "distinction": f.distinction, "eager": f.eager}
        | {metric: round(costs[metric], 6) for metric in OF_A_FUNCTION}
        for f, costs in sorted(figures.functions.items(), key=lambda item: (item[0].defined_in, item[0].name))
    ]
    totals = {metric: round(figures.totals[metric], 6) for metric in METRICS}
    return totals | {"device": figures.device, "functions": functions}
