"""One operation, or one call of jax, that runs far longer than this machine needs, whatever work is beside it."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from ..twins.twin import Suspect
from .experiments import MOST_OF_THE_COST, Lab, anomaly_of
from .machine import FAR_FROM_LIMIT, FOR_EACH_ELEMENT, Machine
from .messages import Anomaly, Basis, Contrast, Mechanism
from .operations import Operation
from .sites import is_jaxs

PRODUCTS = ("dot_general", "conv_general_dilated")
# Every back end has tuned products for these.
USUAL_TYPES = ("float32", "float64")
# A series or an iteration that converges well has reached single precision after about so many rounds.
USUAL_ROUNDS = 20


def slow_kernels(suspect: Suspect, cost: float, machine: Machine, lab: Lab) -> list[Anomaly]:
    """`cost` is that of all the suspect's runs, and its shares are measured."""
    kinds: dict[tuple[str, str], list[Operation]] = defaultdict(list)
    for operation in suspect.operations:
        if _has_a_limit_of_its_own(operation, machine):
            kinds[operation.primitive, _peculiarity(operation)].append(operation)
    for (primitive, peculiarity), made in kinds.items():
        share, limit = suspect.share_of(made), sum(machine.weight(each) * each.rounds for each in made)
        times = share * suspect.specimen.one_run / limit
        if share >= lab.least(MOST_OF_THE_COST) and times > lab.least(FAR_FROM_LIMIT):
            contrast = Contrast(Basis.LIMIT, cost * share / times)
            examples = (peculiarity,) if peculiarity else ()
            return anomaly_of(
                Mechanism.SLOW_KERNEL, suspect, made, cost * share, contrast, subject=primitive, examples=examples
            )
    return []


def slow_iterations(suspect: Suspect, cost: float, machine: Machine, lab: Lab) -> list[Anomaly]:
    """A special function that loops until it has converged, against what the usual number of rounds would take."""
    for call, made in suspect.costly_calls(lambda operation: operation.site.calls[-1:]):
        loops = [each for each in made if each.primitive == "while" and _is_of_a_special_function(each)]
        share, one_round = suspect.share_of(made), sum(machine.weight(each) * each.rounds for each in made)
        if loops and share >= lab.least(MOST_OF_THE_COST):
            times = share * suspect.specimen.one_run / (USUAL_ROUNDS * one_round)
            if times > lab.least(FAR_FROM_LIMIT):
                contrast, name = Contrast(Basis.LIMIT, cost * share / times), call.name or loops[0].call_name
                details: dict[str, Any] = {"subject": name, "count": USUAL_ROUNDS}
                return anomaly_of(Mechanism.SLOW_TO_CONVERGE, suspect, made, cost * share, contrast, **details)
    return []


def _is_of_a_special_function(loop: Operation) -> bool:
    """Of any other loop, such as a solver's, nothing says how many rounds are usual."""
    return any(is_jaxs(code.co_filename) and code.co_filename.endswith("special.py") for code, _ in loop.site.frames)


def _has_a_limit_of_its_own(operation: Operation, machine: Machine) -> bool:
    """Fusing other operations into it adds little to its time, and it is large enough to outweigh its start."""
    is_counted = operation.rounds > 0 and all(loop.primitive == "scan" for loop in operation.loops)
    is_heavy = operation.primitive.startswith((*PRODUCTS, *FOR_EACH_ELEMENT))
    return is_heavy and is_counted and machine.weight(operation) > machine.seconds_per_call


def _peculiarity(operation: Operation) -> str:
    """What may keep a product from the tuned kernels, in words that follow its name."""
    if operation.primitive not in PRODUCTS:
        return ""
    parameters, dtype = operation.eqn.params, operation.eqn.invars[0].aval.dtype.name
    is_grouped = max(parameters.get("feature_group_count", 1), parameters.get("batch_group_count", 1)) > 1
    is_dilated = max((*parameters.get("lhs_dilation", ()), *parameters.get("rhs_dilation", ()), 1)) > 1
    facts = {
        f"of {dtype}": dtype not in USUAL_TYPES,
        "with groups of features": is_grouped,
        "with dilation, or a stride's gradient,": is_dilated,
    }
    return next((words for words, holds in facts.items() if holds), "")
