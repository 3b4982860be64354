"""The time outside compiled code, by line and by the function of jax or a library that has it."""

from __future__ import annotations

import functools
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..lift.sites import PROBE_FOLDER
from ..recorder import Recorder
from ..twins.eager import ShortCalls
from .experiments import LEAST_SAVING, MOST_OF_THE_COST, Lab
from .messages import WAITING, Anomaly, Basis, Contrast, Line, Mechanism, Spot, Stack, hottest
from .sites import Frame, Site, is_jaxs, line_of

# A sample inside one of these functions or files of jax caught an operation being dispatched outside `jit`.
INDEXING = ("__iter__", "__getitem__")
DISPATCHING = ("bind", "deferring_binary_op", "apply_primitive", *INDEXING)
NUMPY_FILES = ("ufunc_api.py", "array_methods.py", "reductions.py")
# A kind of work is looked into if it has this share of Python's time.
NOTABLE_SHARE = 0.2
# Under this share of a call's time in dispatch, its computation is jitted already.
HARDLY_ANY = 0.05

Seconds = Mapping[Site, float]


class Samples:
    """Is told by the sampler where the program's thread is."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self.calls = recorder, ShortCalls()
        self._seconds: dict[str, dict[tuple[Frame, ...], float]] = defaultdict(lambda: defaultdict(float))

    def note(self, frames: list[Any], seconds: float, is_busy: bool) -> None:
        """`frames` are the program's, innermost first. `is_busy` says that it was tracing or running something."""
        recorder = self._recorder
        if recorder.in_flight_for("xla_time") or recorder.in_flight_for("lower_time"):
            return
        state = "tracing" if recorder.in_flight_for("trace_time") else "running" if is_busy else "python"
        self._seconds[state][tuple((frame.f_code, frame.f_lasti) for frame in frames)] += seconds
        if state == "python":
            self.calls.note(frames)

    @functools.cached_property
    def _share_kept(self) -> float:
        """Of the time, without the waiting for a core. It is read before any experiment adds to that."""
        return 1 - self._recorder.load.crowding().share

    def of(self, state: str) -> dict[Site, float]:
        """While "tracing", while a computation is "running", or in "python" otherwise."""
        sites = {Site(frames): self._share_kept * seconds for frames, seconds in list(self._seconds[state].items())}
        return {site: seconds for site, seconds in sites.items() if site.stack and not _is_importing(site)}


def _is_importing(site: Site) -> bool:
    return any(code.co_filename.startswith("<frozen importlib") for code, _ in site.frames)


def spots_of(seconds: Seconds) -> list[Spot]:
    groups: dict[tuple[Stack, tuple[str, ...]], float] = defaultdict(float)
    for site, time in seconds.items():
        groups[site.stack, _path(site)] += time
    return sorted((Spot(stack, time, path) for (stack, path), time in groups.items()), key=lambda spot: -spot.cost)


def _below_the_user(site: Site) -> list[Frame]:
    """Innermost first, without the probe's."""
    below = site.frames[: site.frames.index(site.users_frames[0])]
    return [frame for frame in below if not frame[0].co_filename.startswith(PROBE_FOLDER)]


def _path(site: Site) -> tuple[str, ...]:
    """The function that the user's line called, and the one inside it that was running."""
    names = [name for code, _ in reversed(_below_the_user(site)) if (name := _library_name(code))]
    return tuple(dict.fromkeys(names[:1] + names[-1:]))


def _library_name(code: Any) -> str:
    _, is_installed, inside = code.co_filename.rpartition("-packages/")
    package = (
        "jax" if is_jaxs(code.co_filename) else inside.partition("/")[0].removesuffix(".py") if is_installed else ""
    )
    is_plumbing = code.co_name.startswith(("<", "reraise_with", "_xla_gc_")) or code.co_filename.endswith(
        "contextlib.py"
    )
    name = getattr(code, "co_qualname", code.co_name).rpartition("<locals>.")[2]
    return f"{package}.{name}" if package and not is_plumbing else ""


def anomalies(samples: Samples, fast_path_misses: Mapping[Line, float], lab: Lab) -> Iterator[Anomaly]:
    """`fast_path_misses` has, for each line whose calls went through Python, what they would take otherwise."""
    left, unflattening = samples.of("python"), _unflattening_functions()
    whole = sum(left.values())

    def taken(fits: Callable[[Site], Any], also: Seconds | None = None) -> Seconds:
        found = {site: left.pop(site) for site in list(left) if fits(site)}
        found |= {site: time for site, time in (also or {}).items() if fits(site)}
        return found if sum(found.values()) > NOTABLE_SHARE * whole else {}

    def rebuilder(site: Site) -> Frame | None:
        return next((frame for frame in site.users_frames if frame[0] in unflattening), None)

    if rebuilding := taken(rebuilder, samples.of("running")):
        frame = rebuilder(max(rebuilding, key=rebuilding.__getitem__))
        assert frame
        yield _anomaly(
            Mechanism.COSTLY_UNFLATTEN, rebuilding, Contrast(Basis.LIMIT, 0.0), line_of(frame), frame[0].co_name
        )
    if converting := taken(lambda site: samples.calls.converts_a_list(_below_the_user(site), site.users_frames[0])):
        site = max(converting, key=converting.__getitem__)
        share = _tried(lab, "np.asarray", lambda: samples.calls.share_left_with_numpy(site.users_frames[0]))
        if share <= 1 - LEAST_SAVING:
            contrast = Contrast(
                Basis.TWIN, share * sum(converting.values()), "`np.asarray` around the list", site.stack[0]
            )
            yield _anomaly(Mechanism.LIST_TO_ARRAY, converting, contrast, site.stack[0], site.calls[-1].name)
    if missing := taken(lambda site: site.stack[0] in fast_path_misses and not _is_waiting(site) and _is_in_jax(site)):
        place = max(missing, key=missing.__getitem__).stack[0]
        yield _anomaly(Mechanism.MISSED_FAST_PATH, missing, Contrast(Basis.LIMIT, fast_path_misses[place]), place)
    yield from _eager(left, samples.calls, NOTABLE_SHARE * whole, lab)


def _eager(seconds: Seconds, calls: ShortCalls, notable: float, lab: Lab) -> Iterator[Anomaly]:
    """The outermost short call that `jit` takes is the twin. Without one, only what is surely dispatch counts.

    The twin's one compile counts against it in the program, but not in a candidate, which makes far fewer calls.
    """
    inside = {code: {s: t for s, t in seconds.items() if any(c is code for c, _ in s.frames)} for code in calls.seen}
    for code in sorted(inside, key=lambda code: -sum(inside[code].values())):
        cost = sum(inside[code].values())
        twin = calls.jit_of(code, math.inf if lab.knows_the_anomaly else cost)
        if cost > notable and (share := _tried(lab, f"jit of {code.co_name}", twin)) <= 1 - LEAST_SAVING:
            site = max(inside[code], key=inside[code].__getitem__)
            callers = site.frames[[frame[0] for frame in site.frames].index(code) + 1 :]
            place = line_of(next(frame for frame in callers if frame in site.users_frames))
            contrast = Contrast(Basis.TWIN, cost * share, "`jax.jit` around that call", place)
            library = _library_with_overhead(inside[code])
            mechanism = Mechanism.LIBRARY_OVERHEAD if library else Mechanism.EAGER_DISPATCH
            yield _anomaly(mechanism, inside[code], contrast, place, library)
            return
    dispatching = {site: time for site, time in seconds.items() if _is_dispatching(site)}
    if sum(dispatching.values()) > notable and (spot := hottest(spots_of(dispatching))):
        indexing = _share(dispatching, _is_indexing)
        for mechanism, share in (Mechanism.ELEMENT_BY_ELEMENT, indexing), (Mechanism.EAGER_DISPATCH, 1 - indexing):
            if share >= lab.least(MOST_OF_THE_COST):
                yield _anomaly(mechanism, dispatching, Contrast(Basis.LIMIT, 0.0), spot.stack[0])


def _library_with_overhead(seconds: Seconds) -> str:
    """The one that the user's line calls, if the time goes to its code and hardly any to operations outside `jit`."""
    package = _package_called(max(seconds, key=seconds.__getitem__))
    has_the_time = _share(seconds, lambda site: _package_called(site) == package) > MOST_OF_THE_COST
    return package if package != "jax" and has_the_time and _share(seconds, _is_dispatching) < HARDLY_ANY else ""


def _package_called(site: Site) -> str:
    return "".join(_path(site)[:1]).partition(".")[0]


def _share(seconds: Seconds, fits: Callable[[Site], bool]) -> float:
    return sum(time for site, time in seconds.items() if fits(site)) / sum(seconds.values())


def _tried(lab: Lab, title: str, share_left: Callable[[], float]) -> float:
    try:
        share = share_left() if lab.tries_twins and lab.may_call_the_program and lab.has_time(1.0) else 1.0
    except Exception:  # such as a function that cannot be traced
        lab.note_failure(title)
        return 1.0
    lab.log.append(f"{title}: saves {1 - share:.0%}")
    return share


def _anomaly(mechanism: Mechanism, seconds: Seconds, contrast: Contrast, place: Line, subject: str = "") -> Anomaly:
    spots = spots_of(seconds)
    top = next((spot for spot in spots if place in spot.stack), spots[0])
    return Anomaly(mechanism, place, Spot(top.stack, sum(seconds.values()), top.path), contrast, subject)


def _is_in_jax(site: Site) -> bool:
    return any(is_jaxs(code.co_filename) for code, _ in _below_the_user(site))


def _is_waiting(site: Site) -> bool:
    return any(code.co_name in WAITING for code, _ in _below_the_user(site))


def _is_dispatching(site: Site) -> bool:
    below = [code for code, _ in _below_the_user(site) if is_jaxs(code.co_filename)]
    is_transformed = any(call.name in ("grad", "vmap", "jvp", "vjp") for call in site.calls)
    # jax.numpy's functions go on to C++ from their own files.
    is_an_operation = any(code.co_name in DISPATCHING or code.co_filename.endswith(NUMPY_FILES) for code in below)
    return (is_transformed or is_an_operation) and not _is_waiting(site)


def _is_indexing(site: Site) -> bool:
    return any(code.co_name in INDEXING for code, _ in _below_the_user(site) if is_jaxs(code.co_filename))


def _unflattening_functions() -> set[Any]:
    entries = getattr(sys.modules.get("jax._src.tree_util"), "_registry", {}).values()
    return {getattr(entry.from_iter, "__code__", None) for entry in entries}
