"""What is found out about one line."""

from dataclasses import dataclass, replace

from reducer.probe.costs.messages import (
    Anomaly,
    Basis,
    Contrast,
    Cost,
    Line,
    Mechanism,
    Part,
    Spot,
    Stack,
    Study,
    hottest,
)


@dataclass(frozen=True)
class Finding:
    place: Line
    """The user's line to look at."""
    stack: Stack
    """All of the user's lines that lead to the costly operation, innermost first."""
    path: tuple[str, ...]
    """The calls of jax that lead to it, outermost first."""
    mechanism: Mechanism
    metric: str
    cost: float
    """In bytes for memory and collectives, and otherwise in seconds. So is `whole`."""
    whole: float
    """What the program has of that kind of cost."""
    contrast: Contrast | None = None
    """None means ordinary work."""
    function: str = ""
    """The jitted function that it is in."""
    subject: str = ""
    """The call, argument or function that the mechanism is about."""
    count: int = 0
    """Of its rounds, branches, levels, compiles or elements."""
    examples: tuple[str, ...] = ()
    """Of shapes or values."""
    xla_pass: tuple[str, float] | None = None
    """The pass that has much of the compile time, with its seconds."""
    function_cost: float = 0.0
    """All that its function has of that cost. A twin is measured on the whole function."""
    library: str = ""
    """The package whose function it is, if it is not the program's."""
    limit: float = 0.0
    """What its function's run time would be at this machine's limits."""
    parts: tuple[Part, ...] = ()
    """Its function's buffers at the peak, or its collectives."""

    @property
    def share(self) -> float:
        return min(1.0, self.cost / self.whole) if self.whole else 1.0

    @property
    def is_abnormal(self) -> bool:
        return self.contrast is not None or self.mechanism is Mechanism.FAULT

    @property
    def gap(self) -> float:
        """How much more it costs than it should."""
        return self.cost - self.contrast.expected if self.contrast else 0.0


# A pass is named if it has this share of a function's compile time.
NOTABLE_PASS = 0.25


def of_anomaly(anomaly: Anomaly, study: Study, whole: float) -> Finding:
    slowest = max(study.passes.items(), key=lambda item: item[1], default=None)
    is_named = study.kind is Cost.COMPILING and slowest is not None and slowest[1] >= NOTABLE_PASS * study.cost
    return Finding(
        anomaly.place,
        anomaly.spot.stack,
        anomaly.spot.path,
        anomaly.mechanism,
        study.kind.value,
        anomaly.spot.cost,
        max(whole, anomaly.spot.cost),
        anomaly.contrast,
        study.function,
        anomaly.subject,
        anomaly.count,
        anomaly.examples,
        slowest if is_named else None,
        study.cost,
        study.library,
        study.limit,
        tuple(study.parts),
    )


def as_ordinary_work(study: Study, whole: float) -> Finding | None:
    """At the line where its cost lies. None if no line of the user's leads to it."""
    spot = hottest(study.spots)
    return of_anomaly(Anomaly(Mechanism.ORDINARY, spot.stack[0], spot, None), study, whole) if spot else None


def of_a_leak(grown: float, stack: Stack) -> Finding | None:
    """`stack` leads to the loop, of which each round leaves so many bytes alive."""
    contrast = Contrast(Basis.BLOW_UP, 0.0)
    return (
        Finding(stack[0], stack, (), Mechanism.GROWING_LOOP, "memory_growth", grown, grown, contrast) if stack else None
    )


def scaled(study: Study, factor: float) -> Study:
    def anomaly(old: Anomaly) -> Anomaly:
        contrast = old.contrast and replace(old.contrast, expected=factor * old.contrast.expected)
        return replace(old, spot=replace(old.spot, cost=factor * old.spot.cost), contrast=contrast)

    spots = [replace(spot, cost=factor * spot.cost) for spot in study.spots]
    anomalies = list(map(anomaly, study.anomalies))
    passes = {name: factor * seconds for name, seconds in study.passes.items()}
    study = replace(study, cost=factor * study.cost, limit=factor * study.limit, passes=passes)
    return replace(study, spots=spots, anomalies=anomalies)


def without_file(study: Study, file: str) -> Study:
    def spot(old: Spot) -> Spot:
        return replace(old, stack=tuple(line for line in old.stack if line.file != file))

    anomalies = [replace(each, spot=spot(each.spot)) for each in study.anomalies if each.place.file != file]
    return replace(study, spots=list(map(spot, study.spots)), anomalies=anomalies)
