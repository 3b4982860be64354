"""What devices send each other, by line, and whether XLA gathers an array that the program left sharded."""

from __future__ import annotations

from collections import defaultdict

from ..collectives import Collective, collectives_in
from ..twins.twin import Suspect
from . import hlo
from .bench import Compiled, Form
from .experiments import anomaly_of
from .messages import Basis, Contrast, Mechanism, Study, parts_of
from .operations import Operation, spots_of
from .specimens import Specimen

# For these, a gather is what the program asks for. Sharded weights are meant to be gathered for their products.
MEANT_TO_GATHER = ("all_gather", "sharding_constraint", "reshard", "shard_map", "dot_general", "conv_general")


def study_collectives(study: Study, specimen: Specimen, operations: list[Operation]) -> None:
    form = Form.of(specimen)
    compiled = Compiled(form.with_jaxpr(hlo.tagged(form.jaxpr, operations)))
    module = hlo.Module(text := compiled.executable.as_text(), operations, weight=lambda operation: 1.0)
    by_operation: dict[Operation, list[Collective]] = defaultdict(list)
    collectives = collectives_in(text)
    study.parts = parts_of((f"`{each.kind}` of {each.shape}", each.bytes) for each in collectives)
    for collective in collectives:
        if operation := module.maker(module.instructions[collective.name]):
            by_operation[operation].append(collective)
    sent = {operation: float(_bytes(made)) for operation, made in by_operation.items()}
    study.spots = spots_of(sent, study.cost)
    suspect = Suspect(specimen, form, operations, {each: size / sum(sent.values()) for each, size in sent.items()})
    unasked: dict[object, list[Operation]] = defaultdict(list)
    for operation, made in by_operation.items():
        if _gathers(made) and not operation.primitive.startswith(MEANT_TO_GATHER):
            unasked[operation.site.stack].append(operation)
    devices = len(compiled.executable.runtime_executable().local_devices())
    for on_one_line in unasked.values():
        gathers = _gathers([collective for operation in on_one_line for collective in by_operation[operation]])
        size, largest = _bytes(gathers), max(gathers, key=lambda gather: gather.bytes)
        contrast, call = Contrast(Basis.BLOW_UP, size / devices), suspect.costliest(on_one_line).call_name
        details = {"subject": call, "count": devices, "examples": (largest.shape,)}
        study.anomalies += anomaly_of(Mechanism.GATHERED_WHOLE, suspect, on_one_line, size, contrast, **details)


def _gathers(collectives: list[Collective]) -> list[Collective]:
    return [collective for collective in collectives if collective.kind == "all-gather"]


def _bytes(collectives: list[Collective]) -> int:
    return sum(collective.bytes for collective in collectives)
