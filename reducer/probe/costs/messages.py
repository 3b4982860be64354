"""What the probe tells the tool about costs. Both sides import these types, so this file needs nothing but Python."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum

# A line is where a cost lies if this share of the cost passes through it.
CONCENTRATED = 0.6
# Unless it only passes it on: this share of what it has goes to one line further in.
PASSED_ON = 0.8
COMPILED_LOOPS = ("scan", "while_loop", "fori_loop", "map")
# With the program's own run, a diagnosis may take this many seconds, or so many times as long as that run.
QUICK, RUNS = 27.0, 3
# So many buffers or collectives are named, down to this share of the largest.
SHOWN_PARTS, LEAST_PART = 3, 0.01
# jax's functions in which Python only waits for a result.
WAITING = ("block_until_ready", "_value", "__array__", "device_get", "effects_barrier", "try_to_block")
# From so many copies of each operation it is a blow-up. With fewer, only a measured twin makes it abnormal.
LEAST_COPIES = 8


class Cost(str, Enum):
    """What a study divides up. All are in seconds but memory and collectives, which are in bytes."""

    RUNNING = "run_time"
    COMPILING = "compile_time"
    TRACING = "trace_time"
    RECOMPILING = "compiles"
    PYTHON = "wall_time"
    MEMORY = "peak_memory"
    COLLECTIVES = "collective_bytes"


class Mechanism(str, Enum):
    """Why a line costs what it does. `findings/sentences.py` has the words for each."""

    ORDINARY = "ordinary"
    # In compiled code.
    COND_UNDER_VMAP = "cond_under_vmap"
    WHILE_UNDER_VMAP = "while_under_vmap"
    WHOLE_BATCH = "whole_batch"
    DISCARDED_WORK = "discarded_work"
    CALLBACK_IN_LOOP = "callback_in_loop"
    SLOW_FORM_OF_CALL = "slow_form_of_call"
    JACOBIAN_MODE = "jacobian_mode"
    JACOBIAN_DIAGONAL = "jacobian_diagonal"
    SORT_FOR_A_FEW = "sort_for_a_few"
    ROLLED_LOOP = "rolled_loop"
    READ_BEFORE_UPDATE = "read_before_update"
    COPY_IN_LOOP = "copy_in_loop"
    NOT_DONATED = "not_donated"
    HIDDEN_WORK = "hidden_work"
    SLOW_KERNEL = "slow_kernel"
    SLOW_TO_CONVERGE = "slow_to_converge"
    FAR_FROM_LIMIT = "far_from_limit"
    # In memory.
    LOOP_RESIDUALS = "loop_residuals"
    LARGE_INTERMEDIATE = "large_intermediate"
    ROUNDS_AT_ONCE = "rounds_at_once"
    KEPT_BY_CACHE = "kept_by_cache"
    GROWING_LOOP = "growing_loop"
    # Between devices.
    GATHERED_WHOLE = "gathered_whole"
    # In compiling and tracing.
    UNROLLED_LOOP = "unrolled_loop"
    INLINED_RECURSION = "inlined_recursion"
    NESTED_DERIVATIVES = "nested_derivatives"
    CALLBACK_UNDER_VMAP = "callback_under_vmap"
    EXPANDED_CALL = "expanded_call"
    MANY_BRANCHES = "many_branches"
    LARGE_CONSTANT = "large_constant"
    SLOW_TO_COMPILE = "slow_to_compile"
    SLOW_TO_TRACE = "slow_to_trace"
    COMPILER_SETTING = "compiler_setting"
    # The part of jax's cache key that changed.
    NEW_SHAPE = "new_shape"
    NEW_STATIC_VALUE = "new_static_value"
    NEW_STRUCTURE = "new_structure"
    NEW_FUNCTION = "new_function"
    NEW_SETTING = "new_setting"
    # In Python.
    EAGER_DISPATCH = "eager_dispatch"
    ELEMENT_BY_ELEMENT = "element_by_element"
    LIBRARY_OVERHEAD = "library_overhead"
    LIST_TO_ARRAY = "list_to_array"
    COSTLY_UNFLATTEN = "costly_unflatten"
    MISSED_FAST_PATH = "missed_fast_path"
    # Known only from the oracle.
    DIFFERS = "differs"
    FAULT = "fault"


class Basis(str, Enum):
    """What shows that a cost could be lower."""

    SIDE = "side"
    TWIN = "twin"
    COMPILER = "compiler"
    BLOW_UP = "blow-up"
    LIMIT = "limit"


@dataclass(frozen=True)
class Line:
    """Of the user's code."""

    file: str
    number: int
    text: str = ""


Stack = tuple[Line, ...]
"""Innermost first."""


@dataclass(frozen=True)
class Spot:
    """The cost of all that one stack of the user's lines led to."""

    stack: Stack
    cost: float
    path: tuple[str, ...] = ()
    """The calls of jax and of libraries on the way, outermost first."""


@dataclass(frozen=True)
class Contrast:
    basis: Basis
    expected: float
    """What the cost would be, in its own unit."""
    edit: str = ""
    """What to write, or the setting to turn off."""
    at: Line | None = None
    """Where to write it."""
    changes_results: bool = False
    """Then the edit is only advice."""
    caveat: str = ""
    """Why the edit may give other results for other data than were measured."""
    options: tuple[tuple[str, bool | str], ...] = ()
    """Of the compiler, if they are the edit."""
    is_compared: bool = True
    """Not so if, under a target, the edit could only be compiled."""


@dataclass(frozen=True)
class Anomaly:
    mechanism: Mechanism
    place: Line
    spot: Spot
    contrast: Contrast | None
    subject: str = ""
    """The call, argument or function that the mechanism is about."""
    count: int = 0
    """Of its rounds, branches, levels, compiles or elements."""
    examples: tuple[str, ...] = ()
    """Of shapes, values or kinds of operation."""


@dataclass(frozen=True)
class Part:
    """Some buffers of one type, or some collectives of one kind and type."""

    what: str
    count: int
    bytes: float
    """Of them all."""


def parts_of(sizes: Iterable[tuple[str, float]]) -> list[Part]:
    alike = defaultdict(list)
    for what, size in sizes:
        alike[what].append(size)
    parts = sorted((Part(what, len(each), sum(each)) for what, each in alike.items()), key=lambda part: -part.bytes)
    return [part for part in parts[:SHOWN_PARTS] if part.bytes >= LEAST_PART * parts[0].bytes]


@dataclass
class Study:
    """One kind of cost of one function, as called from one line. Python's time is a study with no function."""

    kind: Cost
    function: str
    stack: Stack
    cost: float
    spots: list[Spot] = field(default_factory=list)
    anomalies: list[Anomaly] = field(default_factory=list)
    timed: str = ""
    """The oracle's timed callable that ran it."""
    library: str = ""
    """The package whose function it is, if that is neither the program nor jax."""
    is_estimate: bool = False
    """The spots' shares follow from a count of the work, since the profiler told nothing."""
    passes: dict[str, float] = field(default_factory=dict)
    """Seconds by XLA's pass."""
    exported: str = ""
    """A file with the computation, if the compiler's settings are worth a search. See `alone.py`."""
    in_xla: float = 0.0
    """Of such a computation, the part of `cost` that a setting may change."""
    parts: list[Part] = field(default_factory=list)
    """The buffers at the peak, or the collectives. The largest come first."""
    limit: float = 0.0
    """What a run time would be at this machine's limits."""


@dataclass(frozen=True)
class Sought:
    """The one anomaly that a trial of a candidate looks for."""

    kind: Cost
    mechanism: Mechanism
    basis: Basis
    """How its contrast is measured."""
    edit: str = ""
    """Of the twin to try first."""
    options: tuple[tuple[str, bool | str], ...] = ()
    function: str = ""
    """That has it. With none of this name, it is the costliest."""
    least_cost: float = 0.0
    """Under this, the candidate is refused whatever its contrast."""
    compares_results: bool = False
    is_compared: bool = True
    """As the program's contrast was."""


def allowance(one_run: float) -> float:
    """Seconds for the studies of a program, once it has run."""
    return max(QUICK, RUNS * one_run) - one_run


def hottest(spots: Iterable[Spot]) -> Spot | None:
    """The line where most of the cost lies. Costs may be negative, as differences between sides are."""
    spots = [spot for spot in spots if spot.stack]
    if not spots:
        return None
    stack = _deepest_shared(spots)
    if not any(spot.stack == stack for spot in spots):
        # That line only calls a function over which the cost is spread. A compiled loop around it says more.
        loops = {spot.stack for spot in spots if spot.path[-1:] and spot.path[-1] in COMPILED_LOOPS}
        stack = next((stack[depth:] for depth in range(len(stack)) if stack[depth:] in loops), stack)
    through = [spot for spot in spots if spot.stack[-len(stack) :] == stack]
    return Spot(stack, _total(through), max(through, key=lambda spot: spot.cost).path)


def _deepest_shared(spots: list[Spot]) -> Stack:
    """From the outermost line inwards, as far as most of the cost goes the same way."""
    whole, depth = _total(spots), 0
    while True:
        deeper: dict[Line, list[Spot]] = defaultdict(list)
        for spot in spots:
            if len(spot.stack) > depth:
                deeper[spot.stack[-1 - depth]].append(spot)
        heaviest = max(deeper.values(), key=_total, default=[])
        if not heaviest or depth and _total(heaviest) < min(CONCENTRATED * whole, PASSED_ON * _total(spots)):
            return spots[0].stack[-depth:]
        spots, depth = heaviest, depth + 1


def _total(spots: Iterable[Spot]) -> float:
    return sum(spot.cost for spot in spots)
