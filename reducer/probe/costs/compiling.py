"""The time to trace and compile a function, by line, and whether it is more than it should be."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass

from ..twins import CATALOGUE
from ..twins.rolling import scan_for_a_loop
from ..twins.twin import Suspect
from .bench import Form
from .experiments import MOST_OF_THE_COST, Experiment, Lab, anomaly_of, original_results, spot_of
from .machine import Machine
from .messages import LEAST_COPIES, Anomaly, Basis, Contrast, Cost, Mechanism, Spot, Study, hottest
from .operations import Operation, spots_of
from .repetition import Repetition
from .specimens import Specimen

# So many times the usual time for as many operations is abnormal by itself.
FAR_FROM_USUAL = 20.0
# From this many times, the compiler's settings are searched.
UNUSUAL = 2.5
# Any function takes about as long as one of so many operations.
SMALLEST_FUNCTION = 30
# One call of jax that makes so many is abnormal: nearly all make fewer than the smallest function.
EXPANDED_CALL = 5 * SMALLEST_FUNCTION
# XLA fuses a run of elementwise operations into one kernel. Each of these begins another, and counts for so many.
KERNELS, KERNEL_WEIGHT = ("dot_general", "conv_general", "reduce_", "arg", "cum", "sort", "scatter", "random_bits"), 5
# XLA's time for one operation grows faster than the count of its operands, so from so many that count is named.
MANY_OPERANDS = 100


@dataclass(frozen=True)
class Phases:
    """Seconds of the study's cost."""

    tracing: float
    compiling: float
    """With lowering."""
    sampled: list[Spot]
    """Where Python was while it traced."""


def divide(study: Study, specimen: Specimen, operations: list[Operation], phases: Phases) -> Suspect:
    """XLA's time goes by a count of the operations, since it tells only its passes."""
    counts = {operation: _weight(operation) for operation in operations}
    whole, seen = sum(counts.values()), sum(spot.cost for spot in phases.sampled)
    sampled = [Spot(spot.stack, spot.cost * phases.tracing / seen, spot.path) for spot in phases.sampled]
    study.spots = spots_of(counts, phases.compiling if seen else study.cost) + sampled
    study.is_estimate = not seen or phases.compiling > phases.tracing
    return Suspect(specimen, Form.of(specimen), operations, {operation: n / whole for operation, n in counts.items()})


def _weight(operation: Operation) -> int:
    if operation.primitive.startswith(KERNELS):
        return KERNEL_WEIGHT
    return 1 if operation.children else max(1, len(operation.eqn.outvars))


def find_anomalies(study: Study, suspect: Suspect, phases: Phases, machine: Machine, lab: Lab) -> None:
    repeated = [each for each in suspect.repetitions if suspect.is_costly(each.operations)][:1]
    slow_tracing = _slow_to_trace(suspect, phases, machine, lab)
    rest = study.cost - sum(anomaly.spot.cost for anomaly in slow_tracing)
    by_itself = [_blow_up(suspect, each, rest) for each in repeated if each.copies >= lab.least(LEAST_COPIES)]
    study.anomalies = slow_tracing + by_itself
    experiment = Experiment(
        lab,
        suspect,
        phases.compiling,
        phases.compiling / 2 + 2 * suspect.specimen.one_run,
        lambda twin: twin.compile_seconds / phases.compiling,
        lambda: original_results(suspect),
    )
    twins = lab.twins(CATALOGUE[Cost.COMPILING], suspect)
    twins += [scan_for_a_loop(suspect, each) for each in repeated if each.mechanism is Mechanism.UNROLLED_LOOP]
    with_twins = list(experiment.contrasts(twins)) if phases.compiling > phases.tracing / 2 else []
    by_itself = lab.best_of(
        by_itself, _slow_to_compile(suspect, phases, machine, lab), _expanded_call(suspect, rest, lab)
    )
    study.anomalies = slow_tracing + (with_twins or by_itself)
    for constant in (each.spot for each in with_twins if each.mechanism is Mechanism.LARGE_CONSTANT):
        # Here one operation has the time, whatever the count says.
        left = max(0.0, 1 - constant.cost / study.cost)
        study.spots = [constant, *(Spot(spot.stack, left * spot.cost, spot.path) for spot in study.spots)]


def is_unusual(suspect: Suspect, phases: Phases, machine: Machine) -> bool:
    """So that a setting of the compiler's might help."""
    return phases.compiling > UNUSUAL * _usual(suspect.operations, machine.seconds_to_compile)


def _usual(operations: list[Operation], seconds_each: float) -> float:
    return (len(operations) + SMALLEST_FUNCTION) * seconds_each


def _blow_up(suspect: Suspect, repetition: Repetition, whole: float) -> Anomaly:
    cost = whole * suspect.share_of(repetition.operations)
    spot = spot_of(suspect, repetition.operations, cost, repetition.place)
    contrast, made = Contrast(Basis.BLOW_UP, cost / repetition.copies), f"{len(repetition.operations):,}"
    return Anomaly(repetition.mechanism, repetition.place, spot, contrast, "", repetition.count, (made,))


def _expanded_call(suspect: Suspect, whole: float, lab: Lab) -> list[Anomaly]:
    """A function of jax with a Python loop or recursion of its own, such as `associative_scan`."""
    calls: dict[object, list[Operation]] = defaultdict(list)
    for operation in suspect.operations:
        if operation.site.calls:
            calls[operation.site.calls[-1].caller].append(operation)
    caller, own = max(calls.items(), key=lambda call: len(call[1]), default=(None, []))
    # With the operations of the functions that it is given.
    made = [each for each in suspect.operations if any(call.caller == caller for call in each.site.calls)]
    times = _times_called(own)
    if len(own) / times < lab.least(EXPANDED_CALL) or suspect.share_of(made) < lab.least(MOST_OF_THE_COST):
        return []
    cost, count = whole * suspect.share_of(made), len(made) // times
    name = statistics.mode(each.call_name for each in own)
    contrast = Contrast(Basis.LIMIT, cost * SMALLEST_FUNCTION / count)
    return anomaly_of(Mechanism.EXPANDED_CALL, suspect, own, cost, contrast, subject=name, count=count)


def _times_called(made: list[Operation]) -> int:
    """A call makes each of its operations at least once, so the rarest one tells how often a stack of lines called."""
    by_stack: dict[object, Counter[object]] = defaultdict(Counter)
    for operation in made:
        by_stack[operation.site.outside_jax][operation.site, operation.primitive] += 1
    return sum(min(counts.values()) for counts in by_stack.values()) or 1


def _slow_to_trace(suspect: Suspect, phases: Phases, machine: Machine, lab: Lab) -> list[Anomaly]:
    """Of the whole function, or else of its costliest line against the operations that this line makes."""
    spot, seen = hottest(phases.sampled), sum(each.cost for each in phases.sampled)
    if spot is None or not seen:
        return []
    own = [each for each in suspect.operations if each.site.stack[-len(spot.stack) :] == spot.stack]
    # A line such as `jax.eval_shape(model.init)` traces many operations, and leaves none to be counted.
    is_uncounted = not own and any(call.startswith("jax.") for call in spot.path)
    of_the_line = [] if is_uncounted else [(own, spot.cost / seen)]
    for made, share in (suspect.operations, 1.0), *of_the_line:
        usual, cost = _usual(made, machine.seconds_to_trace), share * phases.tracing
        if share >= lab.least(MOST_OF_THE_COST) and cost >= lab.least(FAR_FROM_USUAL) * usual:
            found, contrast = Spot(spot.stack, cost, spot.path), Contrast(Basis.LIMIT, usual)
            return [
                Anomaly(Mechanism.SLOW_TO_TRACE, spot.stack[0], found, contrast, "".join(spot.path[-1:]), len(made))
            ]
    return []


def _slow_to_compile(suspect: Suspect, phases: Phases, machine: Machine, lab: Lab) -> list[Anomaly]:
    usual, operations = _usual(suspect.operations, machine.seconds_to_compile), suspect.operations
    if phases.compiling < lab.least(FAR_FROM_USUAL) * usual:
        return []
    contrast, operands = Contrast(Basis.LIMIT, usual), max((len(each.eqn.invars) for each in operations), default=0)
    examples = (f"on as many as {operands:,} arrays",) if operands >= MANY_OPERANDS else ()
    return anomaly_of(
        Mechanism.SLOW_TO_COMPILE,
        suspect,
        operations,
        phases.compiling,
        contrast,
        count=len(operations),
        examples=examples,
    )
