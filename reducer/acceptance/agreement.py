"""Whether a patched program gives out all that the user's does: stdout, stderr, files and final values.

All runs read the same steady clock and draw the same chance (`probe/steady.py`), so nothing is left out.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from reducer.acceptance import closeness
from reducer.acceptance.closeness import Result
from reducer.trials.trial import Trial

# Of the original, to learn the noise that is left, such as that of threads or of a GPU's sums.
RUNS_FOR_NOISE = 4
# How an answer begins that is a difference indeed, and not a failure to compare.
CHANGES = "it changes"


class Agreement:
    def __init__(self, folder: Path, run_original: Callable[[int, bool], Trial]) -> None:
        """`run_original` takes the number of the run, and whether its clock is skewed. It stores into `folder`."""
        self._folder, self._run_original = folder, functools.cache(run_original)

    def difference(self, patched: Trial) -> str:
        runs = [self._run_original(0, False)]
        if "outcome" not in runs[0].details or runs[0].stopped:
            return f"the program's own results could not be collected: {why_unfinished(runs[0])}"
        if "outcome" not in patched.details or patched.stopped:
            return f"its results could not be collected: {why_unfinished(patched)}"
        while (found := self._first_difference(runs, patched)) and len(runs) < RUNS_FOR_NOISE:
            again = self._run_original(len(runs), False)
            if "outcome" not in again.details or again.stopped:
                break
            runs.append(again)
            if len({_digests(run).get(found[0]) for run in runs}) == 1:
                break  # it has no noise
        if found:
            return "{} {}: {}".format(CHANGES, *found)
        return "" if self._has_a_result(runs[0]) else "the program keeps no array, and gives out no number to compare"

    def _first_difference(self, runs: Sequence[Trial], patched: Trial) -> tuple[str, str] | None:
        ours, theirs = list(map(_digests, runs)), _digests(patched)
        # Which frames are seen depends on where jax traces, so a value that only one run has says nothing.
        given_out = dict.fromkeys(name for run in (runs[0], patched) for name in run.details["outcome"]["given_out"])
        for name in {**given_out, **{name: None for name in ours[0] if name in theirs}}:
            if name not in theirs or name not in ours[0]:
                return name, "it is no longer written" if name in ours[0] else "it is new"
            if theirs[name] in (known := dict.fromkeys(run[name] for run in ours if name in run)):
                continue
            if where := closeness.difference(list(map(self._load, known)), self._load(theirs[name])):
                return name, where
        return None

    def _has_a_result(self, original: Trial) -> bool:
        """A setting is none, and neither is a timing: that is what changes when the clock is skewed."""
        outcome = original.details["outcome"]
        other = self._run_original(0, True) if outcome["read_the_clock"] else original
        skewed = _digests(other) if "outcome" in other.details else {}
        for name, digest in _digests(original).items():
            if name in skewed:
                ours, theirs = self._load(digest), self._load(skewed[name])
                if closeness.has_steady_number(Result("", ours.arrays) if name in outcome["values"] else ours, theirs):
                    return True
        return False

    def _load(self, digest: str) -> Result:
        return Result.load(self._folder / f"{digest}.npz")


def why_unfinished(trial: Trial) -> str:
    return "it did not end in time" if trial.stopped else (trial.error or "it left none").strip().splitlines()[-1]


def _digests(trial: Trial) -> Mapping[str, str]:
    return trial.details["outcome"]["given_out"] | trial.details["outcome"]["values"]
