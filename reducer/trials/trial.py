"""What is asked of an executor, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from oracles import Call, Computation, Measurement

# How a trial's stack names the file that was run.
PROGRAM_FILE = "<program>"


@dataclass(frozen=True)
class Stop:
    """When a trial may end before its program does, by the figure of the oracle's metric."""

    met: float | None = None
    grace: float | None = None
    """Seconds that it may go on once the figure has passed `met`, or the timed callables are measured."""
    enough: float | None = None
    """It ends at once at this figure, even in the middle of a compile."""
    culprit_only: bool = False
    """The figure is that of the costliest computation, or of the one named `culprit`."""
    culprit: str = ""
    executions: int = 0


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
    lift: bool = False
    hlo: bool = False
    outputs: bool = False
    """Sample the last computation's results."""
    reuse_compiles: bool = False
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
    stopped: str | None = None
    """`enough`, `grace` or `time`, if the program did not end by itself."""
    shared: bool = False
    """Another trial ran beside it, so its times may be too long."""
    observations: Mapping[str, Any] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    """`modules`, `reads`, `lifted`, `outputs`, `warnings`, `device`, and `stderr`, where there are any."""

    @classmethod
    def from_json(cls, raw: Mapping[str, Any]) -> "Trial":
        details = dict(raw)
        computations = [
            Computation(**{**found, "stack": tuple(map(tuple, found["stack"]))})
            for found in details.pop("computations", ())
        ]
        calls = {name: Call(**found) for name, found in details.pop("calls", {}).items()}
        texts = {name: details.pop(name, "") for name in ("stdout", "stablehlo", "optimized_hlo", "platform")}
        measurement = Measurement(details.pop("metrics", {}), computations, calls, **texts)
        own = {name: details.pop(name, None) for name in ("seconds", "error", "stopped")}
        shared, observations = details.pop("shared", False), details.pop("observations", None) or {}
        return cls(measurement, **own, shared=shared, observations=observations, details=details)


class Executor(Protocol):
    """Local runs and cluster runs. `run` is called from as many threads as `width`."""

    width: int

    def run(self, job: Job) -> dict[str, Any]:
        """The trial as JSON."""

    def close(self) -> None: ...
