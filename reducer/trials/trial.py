"""What is asked of an executor, and what it gives back."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

import msgspec

from oracles import Call, Computation, Measurement
from oracles.measurement import Fault, Result, Sample
from oracles.reading import Stop
from reducer.probe.costs.messages import Sought, Study


class Stopped(StrEnum):
    """Why a program did not end by itself."""

    ENOUGH = "enough"
    GRACE = "grace"
    TIME = "time"


class Results(NamedTuple):
    """Where a trial stores what its program gives out, and what makes two such trials alike."""

    folder: str
    seed: int
    clock: float
    """The time at which the program's clock starts."""
    skewed: bool
    """Its clock starts at another time, and goes at another pace."""


@dataclass(frozen=True)
class Inquiry:
    """Asks a trial to study its costly computations once its program has ended."""

    tries_twins: bool
    may_call_the_program: bool
    notable_bytes: float
    folder: str = field(repr=False)
    """For what later trials need, such as computations that they run alone."""
    machine_folder: str = field(repr=False)
    """Keeps this machine's limits."""
    sought: Sought | None = None
    """It looks for nothing else."""
    suspects: tuple[str, ...] = ()
    """Functions that are known to cost more than they should, as another side shows. Only these are studied."""
    extra_seconds: float = 0.0
    """Beyond what a check may take."""


@dataclass(frozen=True)
class Job:
    source: str
    side: str = "b"
    original: bool = False
    """The user's own program, which gets their arguments and settings. Candidates carry those in their source."""
    fresh: bool = False
    """A new process instead of a fork."""
    alone: bool = False
    """In an empty folder, or with only the files in `data`."""
    data: tuple[str, ...] = ()
    calls: tuple[str, ...] = ()
    observe: bool = False
    calls_seen: bool = False
    """Note which of the user's functions are called."""
    diagnose: bool = False
    """Note what the remedies need: which numbers varied, and which arrays were closed over."""
    inquiry: Inquiry | None = None
    writable: tuple[str, ...] = field(default=(), repr=False)
    """Folders of the tool's own."""
    results: Results | None = None
    """Store all that the program gives out."""
    plain: bool = False
    """Watch nothing that would slow the program, so that its wall time is that of plain `python`."""
    files: tuple[tuple[str, str], ...] = ()
    """Paths of the user's, each with the text that it has in this trial."""
    lift: bool = False
    hlo: bool = False
    reuse_compiles: bool = False
    reuse_eager: bool = False
    """Only the compiles of jax's own operations."""
    test_script: bool = False
    stop: Stop = Stop()
    variables: tuple[tuple[str, str], ...] = ()
    output_limit: int = 65_536
    repeat: int = 0
    """Tells apart measurements of one and the same thing."""
    time_limit: float = field(default=600.0, repr=False)
    exclusive: bool = field(default=True, repr=False)
    """No other trial may run beside it."""


@dataclass(frozen=True)
class Trial:
    measurement: Measurement
    seconds: float
    error: str | None = None
    stopped: Stopped | None = None
    observations: Mapping[str, Any] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    """`modules`, `reads`, `variables`, `lifted`, `warnings`, `device`, and `stderr`, where there are any."""

    @property
    def plain_seconds(self) -> float:
        """With the compiles that were credited rather than made."""
        return max(self.seconds, self.measurement.metrics.get("wall_time", 0.0))

    @functools.cached_property
    def studies(self) -> list[Study]:
        """Its answer to an inquiry."""
        return msgspec.convert(self.details.get("investigation", {}).get("studies", []), list[Study])

    @classmethod
    def from_json(cls, raw: Mapping[str, Any]) -> "Trial":
        details = dict(raw)
        computations, python = (list(map(_computation, details.pop(name, ()))) for name in ("computations", "python"))
        fault = _fault(details.pop("fault")) if "fault" in details else None
        results = list(map(_result, details.pop("compared", ())))
        calls = {name: Call(**found) for name, found in details.pop("calls", {}).items()}
        texts = {name: details.pop(name, "") for name in ("stdout", "stablehlo", "optimized_hlo", "platform")}
        measurement = Measurement(
            details.pop("metrics", {}), computations, calls, python=python, fault=fault, results=results, **texts
        )
        own = {name: details.pop(name, None) for name in ("seconds", "error", "stopped")}
        own["stopped"] = own["stopped"] and Stopped(own["stopped"])
        observations = details.pop("observations", None) or {}
        return cls(measurement, **own, observations=observations, details=details)


def _computation(raw: Mapping[str, Any]) -> Computation:
    return Computation(**{**raw, "stack": tuple(map(tuple, raw["stack"]))})


def _fault(raw: Mapping[str, Any]) -> Fault:
    culprit = _computation(raw["culprit"]) if "culprit" in raw else Computation(raw["what"])
    return Fault(**{**raw, "culprit": culprit, "rivals": list(map(_computation, raw.get("rivals", ())))})


def _result(raw: Mapping[str, Any]) -> Result:
    inputs, outputs, control = ([Sample(**s) for s in raw.get(name, ())] for name in ("inputs", "outputs", "control"))
    return Result(_computation(raw["culprit"]), inputs, outputs, raw.get("turn", 0), control)


class Executor(Protocol):
    """Local runs and cluster runs. `run` is called from as many threads as `width`."""

    width: int

    def run(self, job: Job) -> dict[str, Any]:
        """The trial as JSON."""

    def close(self) -> None: ...
