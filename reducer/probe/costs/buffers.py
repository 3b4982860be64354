"""Memory by line, from the buffers that are alive at a computation's peak, and whether it is more than it should be."""

from __future__ import annotations

from collections import defaultdict

from ..twins import CATALOGUE
from ..twins.twin import Suspect
from . import hlo
from .bench import Compiled, Form
from .experiments import Experiment, Lab, anomaly_of, original_results
from .machine import Machine
from .messages import Anomaly, Basis, Contrast, Cost, Mechanism, Study, parts_of
from .operations import Operation, elements, opened, size_in_bytes, spots_of
from .specimens import Specimen

# One line's buffers are a blow-up at so many times the size of all that the computation takes and gives.
BLOW_UP = 20


def study_memory(study: Study, specimen: Specimen, operations: list[Operation], machine: Machine, lab: Lab) -> None:
    form = Form.of(specimen)
    baseline = Compiled(form.with_jaxpr(hlo.tagged(form.jaxpr, operations)))
    module = hlo.Module(baseline.executable.as_text(), operations, machine.weight)
    held: dict[Operation, float] = defaultdict(float)
    alive = module.at_the_peak()
    study.parts = parts_of((array.text, array.bytes) for instruction in alive for array in instruction.arrays)
    for instruction in alive:
        if operation := module.maker(instruction):
            held[operation] += instruction.bytes
    whole = sum(held.values()) or 1
    suspect = Suspect(specimen, form, operations, {operation: size / whole for operation, size in held.items()})
    study.spots = spots_of(held, study.cost)
    study.anomalies = by_itself = _blow_up(suspect, study, lab)
    seconds = 2 * baseline.compile_seconds + 3 * specimen.one_run
    experiment = Experiment(
        lab, suspect, study.cost, seconds, lambda twin: twin.memory / baseline.memory, lambda: original_results(suspect)
    )
    study.anomalies = list(experiment.contrasts(lab.twins(CATALOGUE[Cost.MEMORY], suspect))) or by_itself


def _blow_up(suspect: Suspect, study: Study, lab: Lab) -> list[Anomaly]:
    body = opened(suspect.form.jaxpr)
    # Random numbers are data that it is given in the form of a key.
    drawn = [var for each in suspect.operations if each.primitive == "random_bits" for var in each.eqn.outvars]
    given = size_in_bytes([*body.constvars, *body.invars, *body.outvars, *drawn])
    if not study.spots or study.spots[0].cost < lab.least(BLOW_UP) * given:
        return []
    made = [operation for operation in suspect.shares if operation.site.stack == study.spots[0].stack]
    largest = max((var for each in made for var in each.eqn.outvars), key=elements)
    shape, contrast = f"{largest.aval.dtype}{list(largest.aval.shape)}", Contrast(Basis.BLOW_UP, given)
    return anomaly_of(Mechanism.LARGE_INTERMEDIATE, suspect, made, study.spots[0].cost, contrast, examples=(shape,))
