"""Run time by line, and whether it is more than it should be."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..twins import CATALOGUE
from ..twins.twin import Suspect
from . import hlo, profiling
from .bench import Compiled, Form
from .experiments import BEYOND_NOISE, MOST_OF_THE_COST, Experiment, Lab, anomaly_of
from .kernels import slow_iterations, slow_kernels
from .machine import FAR_FROM_LIMIT, FOREIGN, Machine, has_a_limit, without_a_limit
from .messages import Anomaly, Basis, Contrast, Cost, Mechanism, Study
from .operations import Operation, elements, spots_of
from .rewriting import boundary
from .specimens import Specimen

# The profiler records every operation of every round, and reading this many takes about a second.
MOST_EVENTS = 100_000
# A longer run is cut to this many seconds, where its scans allow that.
SHORT_RUN = 0.3
LEAST_ROUNDS = 16
# From so many times the machine's limit, the compiler's settings are searched.
OFF_THE_LIMIT = 4.0
# A call that makes an array so many times as large as all that it takes and gives does more work than its own.
HIDDEN_WORK = 100
# A smaller copy costs no more than any other operation.
LARGE_COPY = 1 << 16
# Launching a computation and waiting for it takes a good part of this many seconds, whatever it computes.
SHORT_CALL = 1e-3


@dataclass(frozen=True)
class Profile:
    seconds: Mapping[Operation, float]
    copying: Mapping[Operation, float]
    """The part that went to copies of large arrays inside loops."""


def estimated_shares(operations: list[Operation], machine: Machine) -> dict[Operation, float]:
    return _as_shares({operation: machine.weight(operation) * operation.rounds for operation in operations})


def study_run_time(
    study: Study, specimen: Specimen, operations: list[Operation], machine: Machine, lab: Lab
) -> Suspect:
    form, one_run = Form.of(specimen), specimen.one_run
    lengths = _shorter_scans(operations, one_run)
    baseline = Compiled(form.with_jaxpr(hlo.tagged(form.jaxpr, operations)).shortened(lengths))
    profile = _profile(baseline, operations, lengths, machine)
    shares = _as_shares(profile.seconds) or estimated_shares(operations, machine)
    study.spots, study.is_estimate = spots_of(shares, study.cost), not profile.seconds
    suspect = Suspect(specimen, form, operations, shares)

    def share_left(twin: Compiled) -> float:
        """The two are timed side by side, and again if the twin looks better, since a machine's speed wanders."""
        ours, theirs = baseline.run_seconds(), twin.run_seconds()
        if theirs < (1 - BEYOND_NOISE) * ours:
            ours, theirs = min(ours, baseline.run_seconds()), min(theirs, twin.run_seconds())
        if theirs < (1 - BEYOND_NOISE) * ours and len(specimen.takes) > 1:
            # What a branch or a `while` loop costs depends on the data, so the twin must help in another call too.
            with specimen.with_the_other_call():
                return max(theirs / ours, twin.seconds_for_other_arguments() / baseline.seconds_for_other_arguments())
        return theirs / ours

    seconds = 2 * baseline.compile_seconds + 4 * (SHORT_RUN if lengths else one_run)
    experiment = Experiment(
        lab, suspect, study.cost, seconds, share_left, lambda: baseline.results, lambda twin: twin.shortened(lengths)
    )
    needless = [*_hidden_work(suspect, study.cost, lab), *_copies(suspect, profile, study.cost, lab)]
    by_limits = [] if study.is_estimate else [slow_kernels, slow_iterations]
    too_slow = [find(suspect, study.cost, machine, lab) for find in by_limits]
    study.anomalies = by_itself = lab.best_of(needless, *too_slow)
    with_twins = list(experiment.contrasts(lab.twins(CATALOGUE[Cost.RUNNING], suspect)))
    study.anomalies = with_twins or by_itself or _far_from_limit(suspect, study)
    return suspect


def is_off_the_limit(suspect: Suspect, machine: Machine) -> bool:
    """So that a setting of the compiler's might help. None changes the code of a library that XLA only calls."""
    foreign = suspect.share_of(each for each in suspect.operations if each.primitive.startswith(FOREIGN))
    return foreign < MOST_OF_THE_COST and suspect.specimen.one_run > OFF_THE_LIMIT * _limit(suspect.operations, machine)


def limit_of(study: Study, specimen: Specimen, operations: list[Operation], machine: Machine) -> float:
    return study.cost / specimen.one_run * _limit(operations, machine) if specimen.one_run else 0.0


def _limit(operations: list[Operation], machine: Machine) -> float:
    return machine.seconds_per_call + sum(machine.running(operation) * operation.rounds for operation in operations)


def _shorter_scans(operations: list[Operation], one_run: float) -> dict[int, int]:
    """Of each nest of scans, the longest is cut."""
    events = sum(operation.rounds for operation in operations)
    kept = min(MOST_EVENTS / max(1, events), SHORT_RUN / max(one_run, SHORT_RUN))
    longest = {max((loop.eqn.params.get("length", 0) for loop in each.loops), default=0) for each in operations}
    lengths = {length: max(LEAST_ROUNDS, math.ceil(length * kept)) for length in longest}
    return {length: rounds for length, rounds in lengths.items() if 2 * rounds <= length}


def _profile(compiled: Compiled, operations: list[Operation], lengths: dict[int, int], machine: Machine) -> Profile:
    def left_out(operation: Operation) -> float:
        full = [each.eqn.params.get("length") for each in (operation, *operation.loops) if each.primitive == "scan"]
        return math.prod(length / lengths[length] for length in full if length in lengths)

    module = hlo.Module(compiled.executable.as_text(), operations, machine.weight)
    compiled.ready()()  # a first run loads kernels and touches new memory
    may_flood = any(operation.primitive == "while" for operation in operations)
    seconds, copying = defaultdict[Operation, float](float), defaultdict[Operation, float](float)
    for name, time in profiling.seconds_by_instruction(module, compiled.ready, may_flood).items():
        instruction = module.instructions[name]
        is_repeated = instruction.opcode in hlo.CONTAINERS or module.is_in_a_loop(instruction)
        for operation, share in module.shares(instruction).items():
            seconds[operation] += (whole := time * share * (left_out(operation) if is_repeated else 1))
            if is_repeated and module.is_a_copy(instruction) and instruction.bytes >= LARGE_COPY:
                copying[operation] += whole
    return Profile(seconds, copying)


def _as_shares(costs: Mapping[Operation, float]) -> dict[Operation, float]:
    whole = sum(costs.values())
    return {operation: cost / whole for operation, cost in costs.items()} if whole else {}


def _copies(suspect: Suspect, profile: Profile, cost: float, lab: Lab) -> list[Anomaly]:
    """The jaxpr has no copies: XLA adds one where it cannot update an array in place."""
    share = sum(profile.copying.values()) / (sum(profile.seconds.values()) or 1)
    if share < lab.least(MOST_OF_THE_COST):
        return []
    size = max(elements(var) for var in suspect.costliest(profile.copying).eqn.outvars)
    return anomaly_of(
        Mechanism.COPY_IN_LOOP, suspect, profile.copying, cost * share, Contrast(Basis.LIMIT, 0.0), count=size
    )


def _hidden_work(suspect: Suspect, cost: float, lab: Lab) -> Iterator[Anomaly]:
    """One call of jax or of a library that makes far more numbers than it takes and gives."""
    calls: dict[Any, list[Operation]] = defaultdict(list)
    for operation in suspect.operations:
        if operation.site.stack:
            calls[operation.site.users_frames].append(operation)
    for made in filter(suspect.is_costly, calls.values()):
        own = [each for each in made if each.parent is made[0].parent]
        inputs, outputs = boundary(made[0].body, [each.eqn for each in own])
        given = max(1, sum(map(elements, (*inputs, *outputs))))
        largest = max((elements(var) for each in made for var in each.eqn.outvars), default=0)
        if largest > lab.least(HIDDEN_WORK) * given:
            spent, name = cost * suspect.share_of(made), suspect.costliest(made).call_name
            contrast = Contrast(Basis.BLOW_UP, spent * given / largest)
            details: dict[str, Any] = {"subject": name, "count": largest, "examples": (f"{given:,}",)}
            yield from anomaly_of(Mechanism.HIDDEN_WORK, suspect, made, spent, contrast, **details)


def _far_from_limit(suspect: Suspect, study: Study) -> list[Anomaly]:
    """A line's time against the limit for the whole computation, since XLA fuses one line's work into another's."""
    if suspect.specimen.one_run < SHORT_CALL and not study.timed:
        return []
    by_stack = Counter[Any]()
    for operation, share in suspect.shares.items():
        by_stack.update({operation.site.stack: share} if has_a_limit(operation) else {})
    for stack, share in by_stack.most_common(1):
        if share >= MOST_OF_THE_COST and study.cost * share > FAR_FROM_LIMIT * study.limit and not study.is_estimate:
            made = [each for each in suspect.operations if each.site.stack == stack]
            contrast, name = Contrast(Basis.LIMIT, study.limit), suspect.costliest(made).call_name
            details: dict[str, Any] = {"subject": name, "examples": without_a_limit(suspect.operations)}
            return anomaly_of(Mechanism.FAR_FROM_LIMIT, suspect, made, study.cost * share, contrast, **details)
    return []
