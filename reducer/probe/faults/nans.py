"""Follows each NaN or infinity from the run that made it. One that a later operation masks is no fault."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax

from ..lift.capture import Captured
from ..lift.sites import line_of
from ..ownership import is_users
from ..recorder import Record, Recorder
from ..values import describe
from . import origins
from .origins import Origin
from .watcher import Watcher, culprit

# Once it has been handed on so often, nothing is going to mask it.
EAGER_RUNS, OWN_RUNS = 1000, 2
# In place of a primitive: the values were finite op by op, or could not be computed that way.
ONLY_COMPILED, NOT_TAKEN_APART = "the compiled computation", "an unknown operation"


@dataclass
class _Run:
    """That in which a value that is not finite was made."""

    jaxpr: Any
    arguments: list[dict[str, Any]]
    caller: dict[str, Any]
    is_eager: bool
    in_derivative: bool
    eager_runs_since: int = 0
    own_runs_since: int = 0

    def hand_on(self, eagerly: bool) -> bool:
        """Counts a run that passed the value on. Whether that is enough of them."""
        self.eager_runs_since += eagerly
        self.own_runs_since += not eagerly
        return self.eager_runs_since > EAGER_RUNS or self.own_runs_since >= OWN_RUNS


class Nans(Watcher):
    def __init__(self, recorder: Recorder, job: dict[str, Any]) -> None:
        super().__init__(recorder, job)
        self._tainted: dict[int, tuple[Any, Origin]] = {}
        self._unread: dict[int, None] = {}
        """Those of the tainted arrays that no later run has taken in."""

    def run(self, record: Record, jaxpr: Any, arguments: Sequence[Any], execute: Callable[[], Any]) -> Any:
        for option in ("jax_debug_nans", "jax_debug_infs"):
            if getattr(jax.config, option):
                jax.config.update(option, False)
        inherited = [self._tainted[id(argument)] for argument in arguments if id(argument) in self._tainted]
        with self.recorder.unseen():
            kept = [jax.numpy.copy(argument) for argument in arguments] if record.donates else arguments
        outputs = execute()
        with self.recorder.unseen():
            bad = [i for i, output in enumerate(outputs) if not origins.is_finite(output)]
            if bad and (origin := origins.first(inherited) or self._origin(record, jaxpr, kept, bad)):
                self._tainted |= {id(outputs[i]): (outputs[i], origin) for i in bad}
                self._unread |= dict.fromkeys(id(outputs[i]) for i in bad)
                self.has_seen_enough = bool(inherited) and origin.run.hand_on(record.eager)
        self._note_read([array for array, _ in inherited], outputs)
        return outputs

    def _note_read(self, arrays: list[Any], outputs: Sequence[Any]) -> None:
        # A test such as `isnan` masks nothing.
        if any(output.dtype != bool for output in outputs):
            for array in arrays:
                if not any(array is output for output in outputs):
                    self._unread.pop(id(array), None)

    def _origin(self, record: Record, jaxpr: Any, arguments: Sequence[Any], bad: list[int]) -> Origin | None:
        """None if the program gave the value itself."""
        inputs = list(map(origins.given, arguments))
        try:
            # jax refuses a call of the operation that is still in flight. Under another setting, it is another.
            with jax.numpy_rank_promotion("allow" if jax.config.jax_numpy_rank_promotion == "warn" else "warn"):
                results = origins.evaluate(jaxpr, inputs)
            origin = origins.first([results[i] for i in bad] if max(bad) < len(results) else results)
        except Exception as error:  # a primitive that cannot be run by itself, such as a collective
            self.recorder.warnings.append(f"`{record.name}` could not be run op by op ({type(error).__name__}).")
            origin = origins.first(inputs) or Origin(NOT_TAKEN_APART)
        if origin and not origin.primitive:
            return None
        callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe()))
        differentiating = "jax._src.interpreters.ad" in callers
        run = _Run(jaxpr, list(map(describe, arguments)), self.here(record.name), record.eager, differentiating)
        return replace(origin or Origin(ONLY_COMPILED), run=run)

    def explains(self, error: BaseException) -> bool:
        return bool(self._unread) and self.is_a_check(error)

    def report(self) -> dict[str, Any]:
        if not self._unread:
            return {}
        alive = [self._tainted[key] for key in list(self._unread)]
        # An infinity is more often harmless.
        nans = [origin for array, origin in alive if not array.is_deleted() and origins.has_nan(array)]
        origin = nans[0] if nans else alive[0][1]
        run = origin.run
        if self.recorder.capture:
            self.recorder.capture.keep("", Captured(run.jaxpr, arguments=run.arguments, suspect=origin.site))
        own = _line(origin.primitive, None if run.is_eager else origin.site) or run.caller | {"name": origin.primitive}
        others = (_line(origin.primitive, site) for site in origins.sites_of(origin.primitive, run.jaxpr))
        rivals = {tuple(line["stack"]): line for line in others if line and line["stack"] != own["stack"]}
        fault = {
            "what": origin.primitive,
            "becomes": "NaN" if nans else "infinity",
            "in_derivative": origin.in_derivative or run.in_derivative,
            "from_infinity": origin.from_infinity,
            "culprit": own,
            "rivals": [] if run.is_eager else list(rivals.values()),
        }
        return {"fault": fault}


def _line(primitive: str, eqn: Any) -> dict[str, Any] | None:
    found = eqn and eqn.source_info.traceback
    pairs = zip(*found.raw_frames(), strict=True) if found else ()
    frames = [(code, line_of(code, at), at) for code, at in pairs if is_users(code.co_filename)]
    return culprit(primitive, frames[::-1]) if frames else None
