"""Follows each NaN or infinity from run to run, until it is masked or the program reads or keeps it."""

from __future__ import annotations

import contextlib
import sys
import traceback
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax._src import source_info_util

from ..lift.capture import Captured
from ..lift.sites import is_jaxs_own, line_of
from ..recorder import Record, Recorder
from ..values import describe
from . import host, refs, screen
from .marks import Codes, Kind, Mark, Marked, Origin, Site, are, is_finite, marked, odd_elements, users_frames
from .origins import Flow, sites_in
from .reach import highest
from .watcher import Watcher, culprit

# A program that goes on is stopped once a fault has been handed on by so many runs, since nothing will mask it now,
EAGER_RUNS, OWN_RUNS = 1000, 20
# or once it has read so many. A NaN that was made is the worst that there is to find, so fewer of those will do.
READS, READS_OF_A_NAN = 100, 3
# In place of a primitive.
NOT_TAKEN_APART = "an unknown operation"
SLICING = {"slice", "dynamic_slice", "squeeze"}


class _Computation:
    """What is the same in all runs of one executable."""

    def __init__(self, jaxpr: Any) -> None:
        self.jaxpr, self.closed_over_refs = refs.as_pure(jaxpr)
        sites = list(sites_in(self.jaxpr, Site()))
        self.primitives = {name for name, _ in sites}
        self.is_one_call = len({site.call for _, site in sites}) <= 1
        self.is_jaxs_own = self.is_one_call and is_jaxs_own(jaxpr)
        self.can_hide = any(map(screen.can_hide, screen.equations(self.jaxpr)))
        # What is made and hidden within one call of a library is no fault, so there only the arguments matter.
        self.alarms = screen.alarms_of_jaxpr(self.jaxpr) if self.can_hide and not self.is_one_call else None


@dataclass
class _Run:
    number: int
    computation: _Computation
    arguments: list[dict[str, Any]]
    """Described, in a trial that lifts."""


@dataclass
class _Array:
    """One with marks, which the program may still have."""

    reference: weakref.ref[Any]
    """Tells when it is gone."""
    codes: Any
    faults: set[Mark]
    age: float
    """How far it has been handed on, as a share of what is enough."""
    is_taken: bool = False
    """A later run has taken it in. If none does, it counts, since not every read can be seen."""
    counts_only_if_kept: bool = False
    """A slice of it was taken, or it is what a Ref held before it was written to."""


class Nans(Watcher):
    def __init__(self, recorder: Recorder, job: dict[str, Any]) -> None:
        super().__init__(recorder, job)
        self._codes = Codes()
        self._flow = Flow(self._codes, self._take, lambda array: self._reach(self._codes.faults(array)))
        self._computations: dict[int, _Computation] = {}
        self._arrays: dict[int, _Array] = {}
        self._left: set[Mark] = set()
        """The faults of arrays that are gone, and that no run took in."""
        self._reached: set[Mark] = set()
        self._runs = self._reads = 0
        self._watches_the_host = False

    def run(self, record: Record, jaxpr: Any, arguments: Sequence[Any], execute: Callable[[], Any]) -> Any:
        for option in ("jax_debug_nans", "jax_debug_infs"):
            if getattr(jax.config, option):
                jax.config.update(option, False)
        self._runs += 1
        with self._aside():
            if id(jaxpr) not in self._computations:
                self._computations[id(jaxpr)] = _Computation(jaxpr)
            computation = self._computations[id(jaxpr)]
            arguments = [*arguments, *computation.closed_over_refs]
            written = [refs.buffer_of(argument) for argument in arguments if refs.is_ref(argument)]
            arrays = list(map(refs.buffer_of, arguments))
            values = list(map(jax.numpy.copy, arrays)) if record.donates or written else arrays
        outputs = execute()
        with self._aside():
            self._watch(record, computation, arrays, values, [*outputs, *written])
        for output in outputs if written and computation.is_jaxs_own else ():
            if old_contents := self._arrays.get(id(output)):
                old_contents.counts_only_if_kept = True
        return outputs

    @contextlib.contextmanager
    def _aside(self) -> Iterator[None]:
        # jax refuses a call of the operation that is still in flight. Under another setting, it is another.
        other = "allow" if jax.config.jax_numpy_rank_promotion == "warn" else "warn"
        with self.recorder.unseen(), jax.numpy_rank_promotion(other):
            yield

    def _watch(
        self, record: Record, computation: _Computation, arrays: list[Any], values: list[Any], results: list[Any]
    ) -> None:
        """`values` are what the `arrays` held before the run."""
        known = [self._arrays[id(array)] for array in (*arrays, *computation.jaxpr.consts) if id(array) in self._arrays]
        alarms = self._alarms(record, computation, values)
        may_mask = "select_n" in computation.primitives and self._codes.has_met_any and _is_in("backward_pass")
        if not (known or alarms.any() or may_mask) and all(map(is_finite, results)):
            return
        is_slicing = bool(computation.primitives) and computation.primitives <= SLICING
        arguments = [self._take(array, value, is_slicing) for array, value in zip(arrays, values, strict=True)]
        site = self._site(record, computation, values)
        try:
            found = self._flow.follow(computation.jaxpr, arguments, results, alarms, site)
        except Exception as error:  # a primitive that cannot be run by itself, such as a collective
            self._warn(f"`{record.name}` could not be run op by op ({type(error).__name__}).")
            found = [self._roughly(result, arguments, site) for result in results]
        age = max((array.age for array in known), default=0.0) + 1 / (EAGER_RUNS if record.eager else OWN_RUNS)
        for result in found:
            self._keep(result, age, site.in_backward_pass)

    def _alarms(self, record: Record, computation: _Computation, values: list[Any]) -> Any:
        if computation.alarms:
            try:
                return np.asarray(computation.alarms(*values))
            except Exception as error:
                computation.alarms = None
                self._warn(f"A NaN that does not show in the results of `{record.name}` may be missed ({error!r:.60}).")
        return np.array(computation.can_hide and not all(map(is_finite, values)))

    def _warn(self, warning: str) -> None:
        if warning not in self.recorder.warnings:
            self.recorder.warnings.append(warning)

    def _site(self, record: Record, computation: _Computation, values: list[Any]) -> Site:
        described = list(map(_describe, values)) if self.recorder.capture else []
        # In a backward pass, jax's traceback is that of the operation which is being differentiated.
        frames = users_frames(source_info_util.current().traceback)
        return Site(
            frames or tuple((frame.f_code, frame.f_lasti) for frame in self.recorder.users_frames()),
            function=record.name if computation.is_jaxs_own else "",
            in_derivative=_is_in(""),
            in_backward_pass=_is_in("backward_pass"),
            run=_Run(self._runs, computation, described),
        )

    def _take(self, array: Any, value: Any = None, only_a_slice: bool = False) -> Marked:
        """From here on, the run that takes it in answers for its faults."""
        value = array if value is None else value
        if not (known := self._arrays.get(id(array))):
            return self._codes.given(value)
        if only_a_slice:
            known.counts_only_if_kept = True
        else:
            known.is_taken = True
        return Marked(value, known.codes)

    def _roughly(self, result: Any, arguments: list[Marked], site: Site) -> Marked:
        inherited = self._codes.mark(highest(arguments))
        origin = inherited.origin if inherited and inherited.is_a_fault else Origin(NOT_TAKEN_APART, site)
        nan, infinity = (Mark(kind, origin) for kind in (Kind.NAN, Kind.INFINITY))
        infinity = inherited if inherited and inherited.kind is Kind.GIVEN_INFINITY else infinity
        return marked(result, np.select(odd_elements(result), [self._codes.of(nan), self._codes.of(infinity)]))

    def _keep(self, result: Marked, age: float, keeps_zeros: bool = False) -> None:
        key = id(result.value)
        self._arrays.pop(key, None)  # a Ref's earlier contents
        faults = self._codes.faults(result)
        if not (faults or keeps_zeros and are(result.all_codes, Kind.MASKED_ZERO).any()):
            return
        age = 0.0 if all(mark.may_be_meant for mark in faults) else age
        self._arrays[key] = _Array(weakref.ref(result.value, lambda _: self._forget(key)), result.codes, faults, age)
        if age > 1:
            self._reached |= faults
            self.has_seen_enough = True
        if not self._watches_the_host:  # a healthy program is spared that
            self._watches_the_host = True
            host.watch_reads(self._on_read)
            host.watch_moves(self._on_move)

    def _forget(self, key: int) -> None:
        if (array := self._arrays.pop(key, None)) and not (array.is_taken or array.counts_only_if_kept):
            self._left |= array.faults

    def _on_move(self, old: Any, new: Any) -> None:
        if (array := self._arrays.get(id(old))) and new is not old and not self.recorder.is_unseen:
            self._keep(Marked(new, self._take(old).codes), array.age)

    def _on_read(self, value: Any) -> None:
        if (array := self._arrays.get(id(value))) and not (self.recorder.busy or self.recorder.is_unseen):
            self._reach(array.faults)

    def _reach(self, faults: set[Mark]) -> None:
        self._reached |= faults
        self._reads += bool(faults)
        self.has_seen_enough |= self._reads >= (READS_OF_A_NAN if any(map(_is_a_made_nan, self._reached)) else READS)

    def _faults(self) -> set[Mark]:
        """If the program was stopped, it may have been about to mask what it has not yet read."""
        if self.has_seen_enough:
            return set(self._reached)
        kept = (array.faults for array in list(self._arrays.values()) if not array.is_taken)
        return self._reached.union(self._left, *kept)

    def explains(self, error: BaseException) -> bool:
        return bool(self._faults()) and self.is_a_check(error)

    def report(self) -> dict[str, Any]:
        if not (faults := self._faults()):
            return {}
        worst, *lesser = sorted(faults, key=lambda mark: (*_gravity(mark), self._codes.of(mark)), reverse=True)
        origin, site = worst.origin, worst.origin.site
        if self.recorder.capture:
            self.recorder.capture.keep("", _captured(origin))
        own, computation = _culprit(origin.primitive, site), site.run.computation
        sites = () if computation.is_jaxs_own else sites_in(computation.jaxpr, Site())
        others = (_culprit(name, other) for name, other in sites if name == origin.primitive and other.frames)
        rivals = {tuple(line["stack"]): line for line in others if line["stack"] != own["stack"]}
        fault = {
            "what": origin.primitive,
            "becomes": "NaN" if worst.is_of_a_nan else "infinity",
            "in_derivative": site.in_derivative,
            "from_infinity": origin.given is Kind.GIVEN_INFINITY,
            "from_nan": origin.given is Kind.GIVEN_NAN,
            "masked_in_value": origin.masked_in_value,
            "is_hidden": worst.kind in (Kind.TESTED, Kind.HIDDEN),
            "culprit": own,
            "rivals": list(rivals.values()),
        }
        origins = (_culprit(mark.origin.primitive, mark.origin.site) for mark in lesser)
        return {"fault": fault, "other_origins": list({(o["name"], *o["stack"]): o for o in origins}.values())}


def _is_a_made_nan(mark: Mark) -> bool:
    return mark.is_of_a_nan and not mark.may_be_meant


def _gravity(mark: Mark) -> tuple[bool, bool, int]:
    """Of two that are alike, the earlier may have caused the later."""
    return not mark.may_be_meant, mark.is_of_a_nan, -mark.origin.site.run.number


def _is_in(function: str) -> bool:
    """Whether a function of jax's autodiff whose name starts so is running, which makes its operations one by one."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    of_autodiff = (frame for frame in frames if frame.f_globals.get("__name__") == "jax._src.interpreters.ad")
    return any(frame.f_code.co_name.startswith(function) for frame in of_autodiff)


def _captured(origin: Origin) -> Captured:
    """The inputs' own NaNs and infinities are kept only if the fault is made from them."""
    run, suspect = origin.site.run, origin.site.eqn
    if origin.given:
        return Captured(run.computation.jaxpr, arguments=run.arguments, suspect=suspect, describe=_describe)
    arguments: list[dict[str, Any]] = [{} if "holds" in argument else argument for argument in run.arguments]
    return Captured(run.computation.jaxpr, arguments=arguments, suspect=suspect)


def _describe(value: Any) -> dict[str, Any]:
    """With the NaN or infinity that it holds."""
    if is_finite(value):
        return describe(value)
    array = np.asarray(value).real.astype(float)
    return {"holds": "jnp.nan" if np.isnan(array).any() else "-jnp.inf" if np.isneginf(array).any() else "jnp.inf"}


def _culprit(primitive: str, site: Site) -> dict[str, Any]:
    return culprit(primitive, [(code, line_of(code, at), at) for code, at in reversed(site.frames)])
