"""Memory by line, from the buffers that are alive at a computation's peak, and whether it is more than it should be."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping

from ..hlo_shapes import Array
from ..twins import CATALOGUE
from ..twins.twin import Suspect
from . import hlo
from .bench import Compiled, Form
from .experiments import MOST_OF_THE_COST, Experiment, Lab, anomaly_of, original_results, spot_of
from .machine import Machine
from .messages import LEAST_COPIES, Anomaly, Basis, Contrast, Cost, Mechanism, Study, parts_of
from .operations import Operation, elements, opened, size_in_bytes, spots_of
from .repetition import is_backward, outermost
from .rewriting import boundary
from .specimens import Specimen

# One line's buffers are a blow-up at so many times the size of all that the computation takes and gives.
BLOW_UP = 20


def study_memory(study: Study, specimen: Specimen, operations: list[Operation], machine: Machine, lab: Lab) -> None:
    form = Form.of(specimen)
    baseline = Compiled(form.with_jaxpr(hlo.tagged(form.jaxpr, operations)))
    module = hlo.Module(baseline.executable.as_text(), operations, machine.weight)
    held: dict[Operation, float] = defaultdict(float)
    arrays: dict[Operation, list[Array]] = defaultdict(list)
    alive = module.at_the_peak()
    study.parts = parts_of((array.text, array.bytes) for instruction in alive for array in instruction.arrays)
    for instruction in alive:
        if operation := module.maker(instruction):
            held[operation] += instruction.bytes
            arrays[operation] += instruction.arrays
    whole = sum(held.values()) or 1
    suspect = Suspect(specimen, form, operations, {operation: size / whole for operation, size in held.items()})
    study.spots = spots_of(held, study.cost)
    study.anomalies = by_itself = lab.best_of(
        _blow_up(suspect, study, arrays, lab), _rounds_at_once(suspect, study, lab)
    )
    seconds = 2 * baseline.compile_seconds + 3 * specimen.one_run
    experiment = Experiment(
        lab, suspect, study.cost, seconds, lambda twin: twin.memory / baseline.memory, lambda: original_results(suspect)
    )
    study.anomalies = list(experiment.contrasts(lab.twins(CATALOGUE[Cost.MEMORY], suspect))) or by_itself


def _blow_up(suspect: Suspect, study: Study, arrays: Mapping[Operation, list[Array]], lab: Lab) -> list[Anomaly]:
    """`arrays` are XLA's, at the peak."""
    body = opened(suspect.form.jaxpr)
    # Random numbers are data that it is given in the form of a key.
    drawn = [var for each in suspect.operations if each.primitive == "random_bits" for var in each.eqn.outvars]
    given = size_in_bytes([*body.constvars, *body.invars, *body.outvars, *drawn])
    if not study.spots or study.spots[0].cost < lab.least(BLOW_UP) * given:
        return []
    made = [operation for operation in suspect.shares if operation.site.stack == study.spots[0].stack]
    # A library's check of its result passes all of it through a callback, which is not what made it.
    made = [each for each in made if not each.primitive.endswith("callback")] or made
    shape, contrast = _largest_array(made, arrays), Contrast(Basis.BLOW_UP, given)
    return anomaly_of(Mechanism.LARGE_INTERMEDIATE, suspect, made, study.spots[0].cost, contrast, examples=(shape,))


def _largest_array(made: list[Operation], arrays: Mapping[Operation, list[Array]]) -> str:
    """As the trace has it, unless XLA made a larger one inside an operation, as it does for a sparse product."""
    traced = max((var for each in made for var in each.eqn.outvars), key=elements)
    larger = [array for each in made for array in arrays.get(each, ()) if array.elements > elements(traced)]
    if larger:
        return max(larger, key=lambda array: array.bytes).text
    return f"{traced.aval.dtype}{list(traced.aval.shape)}"


def _rounds_at_once(suspect: Suspect, study: Study, lab: Lab) -> list[Anomaly]:
    """Many rounds of a Python loop hold a buffer each, which neither a gradient nor the code after the loop needs."""
    if any(map(is_backward, suspect.operations)):
        return []
    for loop in suspect.repetitions:
        held = [operation for operation in loop.operations if suspect.shares.get(operation)]
        rounds = max(Counter((each.site, each.primitive) for each in held).values(), default=0)
        cost = study.cost * suspect.share_of(held) - _bytes_read_later(loop.operations)
        is_many = loop.mechanism is Mechanism.UNROLLED_LOOP and rounds >= lab.least(LEAST_COPIES)
        if is_many and cost >= lab.least(MOST_OF_THE_COST) * study.cost:
            spot, contrast = spot_of(suspect, held, cost, loop.place), Contrast(Basis.BLOW_UP, cost / rounds)
            return [Anomaly(Mechanism.ROUNDS_AT_ONCE, loop.place, spot, contrast, count=rounds)]
    return []


def _bytes_read_later(operations: list[Operation]) -> int:
    """Of the operations' results, summed over each call of the jitted function that has them."""
    by_call: dict[Operation | None, list[Operation]] = defaultdict(list)
    for operation in outermost(operations):
        by_call[operation.parent].append(operation)
    return sum(size_in_bytes(boundary(made[0].body, [each.eqn for each in made])[1]) for made in by_call.values())
