"""What one run of a program showed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

PHASES = ("trace_time", "lower_time", "xla_time")
COMPILE_METRICS = ("compile_time", *PHASES)
METRICS = (*COMPILE_METRICS, "run_time", "wall_time", "compiles", "peak_memory")
# Only an oracle that names them is judged by these. Measuring the first slows the program's loops.
ON_REQUEST = ("memory_growth", "collective_bytes")
IN_BYTES = ("peak_memory", "memory_growth", "collective_bytes")
# These are the same in every run.
EXACT = ("compiles", "collective_bytes")
# The compiler alone tells these, so they can be measured for a target.
WITHOUT_RUNNING = (*COMPILE_METRICS, "compiles", "peak_memory", "collective_bytes")
# What an oracle may look for in place of a metric.
FAULTS = ("error", "nan", "mismatch")


@dataclass(frozen=True)
class Computation:
    """One function, as compiled from one line of the program. Times are seconds, summed over its compiles and runs."""

    name: str
    stack: Sequence[tuple[str, int]] = ()
    """File and line of the program's calls that led to it, outermost first."""
    columns: Sequence[tuple[int, int]] = ()
    """Where on its line each of those calls stands."""
    defined_in: str = ""
    """The program's file that has its function, or else that calls it."""
    trace_time: float = 0.0
    lower_time: float = 0.0
    xla_time: float = 0.0
    compile_time: float = 0.0
    run_time: float = 0.0
    compiles: int = 0
    recompiled_for: str = ""
    """One of "new shapes", "new static values" or "a new function"; empty if it was compiled once."""
    package: str = ""
    """That its function was defined in."""
    eager: bool = False
    """One of JAX's own operations, called outside `jit`."""
    fingerprint: str = ""
    """Equal for equal modules."""
    operations: Mapping[str, int] = field(default_factory=dict)
    dimensions: Sequence[int] = ()
    """The lengths of its arrays' axes, and its trip counts."""
    live_lines: Sequence[int] = ()
    constant_bytes: int = 0
    folds_constants: bool | None = None
    """Whether XLA folded its large constants into smaller ones; None if it has none, or was not fully compiled."""
    input_bytes: int = 0
    temp_bytes: int = 0
    output_bytes: int = 0
    constant_readers: Sequence[str] = ()
    """The operations that read its largest constant."""
    runs: int = 0
    """Those that were seen: quick ones are only when run time is asked for."""
    traced: int = 0
    """Operations that were traced for it."""
    inlined: Mapping[str, int] = field(default_factory=dict)
    """`operations` with every call written out, summed over its compiles."""
    reads_arguments: bool = False
    nesting: int = 0
    """How deep its calls are nested."""
    doublings: int = 0
    """How many of those levels call the next more than once."""
    derivatives: float = 0.0
    """The share of the inlined operations that differentiation made."""
    backward: float = 0.0
    """And the share that are in a backward pass."""
    control_flow: Mapping[str, int] | None = None
    """How many of its `case` and `while` operations XLA kept; None if it was not fully compiled."""
    pass_times: Mapping[str, float] = field(default_factory=dict)
    """Of XLA's costliest passes. Empty where the profiler does not tell."""
    operation_times: Mapping[str, float] = field(default_factory=dict)
    """By HLO opcode, over the few runs that were profiled."""
    python_time: float = 0.0
    definition: tuple[str, int] | None = None
    """The file and first line of its function, if that is the program's."""
    varying: Sequence[str] = ()
    """The caller's variables that had another number in a later compile."""
    closed_over: Sequence[str] = ()
    """The large arrays that its function takes from outside."""
    distinction: str = ""
    """What tells it from another function of the same name in `defined_in`."""
    memory_growth: float = 0.0
    """Under that oracle, the program's loop is listed too, with the bytes that each of its rounds leaves alive."""
    reshaped: Sequence[Sequence[int]] = ()
    """Of the first argument whose shape changed between compiles: its first two shapes."""
    control_flow_sites: Mapping[str, int] = field(default_factory=dict)
    """How many different places in the code made its `case` and `while` operations."""
    collectives: Mapping[str, int] = field(default_factory=dict)
    """The bytes that one device gets from each kind of collective, in one call."""

    @property
    def collective_bytes(self) -> int:
        return sum(self.collectives.values())

    def __getitem__(self, metric: str) -> float:
        """Its share of a metric."""
        if metric in FAULTS:
            return 0.0
        if metric == "peak_memory":
            return self.temp_bytes + self.output_bytes
        return self.compile_time + self.run_time if metric == "wall_time" else getattr(self, metric)

    @property
    def dominant_phase(self) -> str:
        return max(PHASES, key=self.__getitem__)


@dataclass(frozen=True)
class Call:
    """A callable that the oracle named. An array of `inputs` or `outputs` is its size, then a sample of elements."""

    time: float
    compile_time: float
    inputs: Sequence[Sequence[float]] = ()
    outputs: Sequence[Sequence[float]] = ()
    operations: Mapping[str, int] = field(default_factory=dict)
    input_bytes: int = 0
    jitted: bool = False
    """It is jitted, or compiled a function of the program's."""
    recompiles: bool = False
    """Even when it is called again."""


@dataclass(frozen=True)
class Fault:
    """An exception, a fatal signal, or the making of a NaN."""

    what: str
    """The exception's type, the signal, or the primitive."""
    culprit: Computation = Computation("")
    where: str = ""
    """The function of jax or a library that raised it, or the file of XLA's check. Empty for the program's own."""
    message: str = ""
    names: Sequence[str] = ()
    """The program's functions on the way to it, which the message may quote."""
    phase: str = ""
    """If a whole computation failed: lowering, compiling or running."""
    only_in_derivative: bool = False
    """The function that was being differentiated is sound by itself."""
    becomes: str = ""
    """From here on, of a value that is not finite: what it is by the end, "NaN" or "infinity"."""
    in_derivative: bool = False
    from_infinity: bool = False
    """It was made from an infinity that the program gave on purpose, as for a mask."""
    rivals: Sequence[Computation] = ()
    """Other lines with the same primitive."""
    from_nan: bool = False
    """It was computed from a NaN in the program's data."""
    masked_in_value: bool = False
    """A `where` keeps it out of a function's value, but not out of the gradient."""
    is_hidden: bool = False
    """Only finite values that come from it reach the program, such as an `argmax`."""
    is_a_check: bool = False
    """Of an exception: the program raised it on purpose, by `assert`, `raise`, `sys.exit` or a testing library."""


@dataclass(frozen=True)
class Sample:
    """Of an array."""

    shape: Sequence[int]
    epsilon: float
    """Of its type; 0 for whole numbers."""
    values: Sequence[float]
    scale: float = 0.0
    """The size of an ordinary element. One that is smaller may be rounded by as much."""
    checksum: str = ""
    """Of all its elements, if `values` has only some."""
    whole: str = ""
    """Those elements, if there was room: the name of a dtype, a colon, and base64."""


@dataclass(frozen=True)
class Result:
    """One run of a computation, or one call of a callable that the oracle named."""

    culprit: Computation
    """Of a callable, its `fingerprint` is that of all that it gave."""
    inputs: Sequence[Sample]
    outputs: Sequence[Sample]
    turn: int = 0
    """How many runs came before it from the same line."""
    control: Sequence[Sample] = ()
    """Of a callable: its outputs for ordinary inputs."""


@dataclass(frozen=True)
class Measurement:
    """`measurement["compile_time"]` gives a metric, in seconds, bytes or a count."""

    metrics: Mapping[str, float] = field(default_factory=dict)
    computations: Sequence[Computation] = ()
    """The costliest few by each metric."""
    calls: Mapping[str, Call] = field(default_factory=dict)
    stdout: str = ""
    stablehlo: str = ""
    optimized_hlo: str = ""
    platform: str = ""
    python: Sequence[Computation] = ()
    """Under a wall time oracle: the program's lines that took `python_time`, each named after the function of jax or
    a library that it was spent in. The name is empty for the program's own code."""
    fault: Fault | None = None
    """Under `error` and `nan`. Under `mismatch` of the sides, a check of the program's that failed."""
    results: Sequence[Result] = ()
    """Under `mismatch`."""
    target: str = ""
    """That it was compiled for, and not run on."""

    def __getitem__(self, metric: str) -> float:
        return self.metrics[metric]

    def tells(self, metric: str) -> bool:
        """Under a target, the other figures are not the device's."""
        return not self.target or metric in WITHOUT_RUNNING

    def culprit(self, metric: str) -> Computation:
        """The computation with the largest share of the metric; an empty one if nothing was compiled."""
        return max(self.computations, key=lambda computation: computation[metric], default=Computation(""))


@dataclass(frozen=True)
class Sides:
    """`b` is the side that is being reduced. `a` is there if the oracle needs two sides."""

    b: Measurement
    a: Measurement | None = None
