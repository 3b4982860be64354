"""Whether a patched program gives the results that the user's does."""

import re
from collections.abc import Callable

from oracles.gauges.calls import ROUNDING, agree
from reducer.trials.trial import Trial

NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.(\d+))?(?:e[-+]?\d+)?")
TIMING = re.compile(r"[\d.]+ ?(?:[mµun]?s|sec\w*|min\w*|\w*/s)\b")
TOLERANCE = f"{ROUNDING:.1%} of each array's largest element"


class Agreement:
    """Results are the values that the outermost frames end with, and what is on stdout but for timings."""

    def __init__(self, original: Trial, run_again: Callable[[], Trial]) -> None:
        self._original, self._run_again = original, run_again
        self._unsteady: set[str] | None = None
        self.compared = 0

    def difference(self, patched: Trial) -> str:
        """Empty if there is none. What differs between two runs of the original, such as a clock, is not compared."""
        same, different = _compare(self._original, patched)
        if different and self._unsteady is None:
            self._unsteady = _compare(self._original, self._run_again())[1]
        unsteady = self._unsteady or set()
        # Then what is left to compare may be no more than the settings.
        if any(_is_array(self._original, name) for name in unsteady):
            return "the program's arrays differ from run to run, so its results cannot be compared. Seed it"
        self.compared = len(same - unsteady)
        if different - unsteady:
            return f"it changes {min(different - unsteady)}"
        has_a_result = any(name.startswith("line") or _is_array(self._original, name) for name in same - unsteady)
        return "" if has_a_result else "the program keeps no array and prints no number to compare"


def _is_array(trial: Trial, name: str) -> bool:
    return name.strip("`") in trial.details.get("arrays", ())


def _compare(original: Trial, other: Trial) -> tuple[set[str], set[str]]:
    """The names of the results that agree, and of those that do not."""
    ours, theirs = (trial.details.get("results", {}) for trial in (original, other))
    verdicts = {f"`{name}`": agree(ours[name], theirs[name], only_finite=False) for name in ours.keys() & theirs.keys()}
    old, new = (trial.measurement.stdout.splitlines() for trial in (original, other))
    if len(old) != len(new):
        verdicts["how much is printed"] = False
    for number, (before, after) in enumerate(zip(old, new, strict=False), 1):
        before, after = TIMING.sub("", before), TIMING.sub("", after)
        if before != after or NUMBER.search(before):
            verdicts[f"line {number} of the output"] = _lines_agree(before, after)
    return {name for name, same in verdicts.items() if same}, {name for name, same in verdicts.items() if not same}


def _lines_agree(before: str, after: str) -> bool:
    """A number may also have been rounded the other way."""
    if NUMBER.sub("", before).split() != NUMBER.sub("", after).split():
        return False
    for old, new in zip(NUMBER.finditer(before), NUMBER.finditer(after), strict=False):
        last_place = 1.01 * 10.0 ** -len(old[1]) if old[1] and "e" not in old[0] else 0.0
        if abs(float(old[0]) - float(new[0])) > max(last_place, ROUNDING * abs(float(old[0])) * bool(old[1])):
            return False
    return True
