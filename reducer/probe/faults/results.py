"""Notes what each computation takes and gives, for the sides to be compared by."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from ..recorder import Record, Recorder
from . import refs
from .samples import as_numpy, sampled, whole
from .watcher import Watcher, is_raised_by_the_program

# Of the runs from one line, so many are noted, and then every power of two.
FIRST_TURNS = 32
# Beyond so many in all, only the first run of one of jax's own operations is, and none between the powers of two.
MOST_RESULTS = 500
# Elements of large results that a trial hands over: for the first runs from each line, and for the later ones.
ROOM_FOR_FIRST_RUNS, ROOM_FOR_LATER_RUNS = 16_000_000, 4_000_000


class Results(Watcher):
    def __init__(self, recorder: Recorder, job: dict[str, Any]) -> None:
        super().__init__(recorder, job)
        self._turns: Counter[tuple[str, str]] = Counter()
        self._results: list[dict[str, Any]] = []
        self._room = {"first": ROOM_FOR_FIRST_RUNS, "later": ROOM_FOR_LATER_RUNS}
        self._failed_check = ""

    def run(self, record: Record, jaxpr: Any, arguments: Sequence[Any], execute: Callable[[], Any]) -> Any:
        here: dict[str, Any] = self.here(record.name) | {"eager": record.eager}
        turn = self._turns[key := (record.name, here["distinction"])]
        self._turns[key] += 1
        if not self._is_due(turn, record.eager):
            return execute()
        given = [*getattr(jaxpr, "consts", ()), *arguments]
        with self.recorder.unseen():
            inputs = sampled(as_numpy(list(map(refs.buffer_of, given))))
        outputs = execute()
        with self.recorder.unseen():
            arrays = as_numpy([*outputs, *map(refs.buffer_of, filter(refs.is_ref, given))])
            found = self._in_full(arrays, "later" if turn else "first")
            self._results.append({"culprit": here, "turn": turn, "inputs": inputs, "outputs": found})
        return outputs

    def _is_due(self, turn: int, is_eager: bool) -> bool:
        is_power_of_two = not turn & (turn - 1)
        if len(self._results) < MOST_RESULTS:
            return is_power_of_two or turn < FIRST_TURNS
        return not turn if is_eager else is_power_of_two

    def _in_full(self, arrays: list[Any], runs: str) -> list[dict[str, Any]]:
        samples = sampled(arrays)
        for array, sample in zip(arrays, samples, strict=True):
            if sample["checksum"] and array.size <= self._room[runs]:
                self._room[runs] -= array.size
                sample["whole"] = whole(array)
        return samples

    def explains(self, error: BaseException) -> bool:
        is_a_check = isinstance(error, (AssertionError, SystemExit)) or is_raised_by_the_program(error)
        self._failed_check = type(error).__name__ if is_a_check else ""
        return is_a_check

    def report(self) -> dict[str, Any]:
        for result in (results := list(self._results)):
            culprit = result["culprit"]
            culprit["runs"] = self._turns[culprit["name"], culprit["distinction"]]
        failure = {"fault": {"what": self._failed_check, "is_a_check": True}} if self._failed_check else {}
        return {"compared": results, **failure}
