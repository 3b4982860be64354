"""Remedies write a finding's twin into the source, at its line. They serve programs and repros, and run nothing."""

import ast
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

from oracles import Computation, Measurement
from reducer.editing.offers import surviving
from reducer.findings.finding import Finding
from reducer.probe.costs.messages import Line, Mechanism
from reducer.program.place import PROGRAM_FILE
from reducer.remedies import (
    buckets,
    callbacks,
    carries,
    checkpoint,
    closed_over,
    discarded,
    donation,
    flags,
    jacobians,
    jit_eager,
    jit_once,
    mapping,
    numpy_first,
    optimizers,
    options,
    rolling,
    select,
    sorting,
    static_objects,
    traced,
    unflatten,
)
from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File

Remedy = Callable[[Case], Iterator[Patch]]

# Where no twin was measured, the slow computation may still be fast with less control flow.
LESS_CONTROL_FLOW = (select.where_for_cond, options.unroll_its_loops)
# The best comes first.
REMEDIES: dict[Mechanism, tuple[Remedy, ...]] = {
    Mechanism.COND_UNDER_VMAP: (mapping.map_for_vmap,),
    Mechanism.WHILE_UNDER_VMAP: (mapping.map_for_vmap,),
    Mechanism.WHOLE_BATCH: (mapping.map_in_batches,),
    Mechanism.DISCARDED_WORK: (discarded.cond_for_where,),
    Mechanism.CALLBACK_IN_LOOP: (callbacks.cond_around_callback, callbacks.without_callback),
    Mechanism.SLOW_FORM_OF_CALL: (options.give_option, options.fftconvolve, options.choice_for_categorical),
    Mechanism.HIDDEN_WORK: (options.fftconvolve, options.choice_for_categorical),
    Mechanism.JACOBIAN_MODE: (jacobians.other_mode,),
    Mechanism.JACOBIAN_DIAGONAL: (jacobians.jvp_for_a_diagonal,),
    Mechanism.SORT_FOR_A_FEW: (sorting.top_k_for_a_sort,),
    Mechanism.ROLLED_LOOP: (options.give_option,),
    Mechanism.READ_BEFORE_UPDATE: (carries.read_after_update,),
    Mechanism.COPY_IN_LOOP: (carries.read_after_update,),
    Mechanism.NOT_DONATED: (donation.donate,),
    Mechanism.SLOW_KERNEL: LESS_CONTROL_FLOW,
    Mechanism.FAR_FROM_LIMIT: LESS_CONTROL_FLOW,
    Mechanism.LOOP_RESIDUALS: (checkpoint.checkpoint_a_loop,),
    Mechanism.ROUNDS_AT_ONCE: (rolling.scan_for_the_loop,),
    Mechanism.KEPT_BY_CACHE: (jit_once.jit_outside_the_loop, static_objects.make_once, static_objects.clear_caches),
    Mechanism.UNROLLED_LOOP: (rolling.scan_for_the_loop,),
    Mechanism.MANY_BRANCHES: (select.select_for_switch,),
    Mechanism.LARGE_CONSTANT: (
        closed_over.pass_as_argument,
        closed_over.pass_what_numpy_makes,
        closed_over.compute_while_tracing,
    ),
    Mechanism.SLOW_TO_COMPILE: LESS_CONTROL_FLOW,
    Mechanism.COMPILER_SETTING: (flags.set_compiler_option, flags.set_xla_flag),
    Mechanism.NEW_SHAPE: (buckets.pad_to_buckets,),
    Mechanism.NEW_STATIC_VALUE: (
        optimizers.make_optimizer_once,
        traced.trace_static_argument,
        static_objects.make_once,
    ),
    Mechanism.NEW_FUNCTION: (jit_once.jit_outside_the_loop, jit_eager.jit_the_call),
    Mechanism.EAGER_DISPATCH: (jit_eager.jit_the_call,),
    Mechanism.ELEMENT_BY_ELEMENT: (jit_eager.jit_the_call,),
    Mechanism.LIBRARY_OVERHEAD: (jit_eager.jit_the_call,),
    Mechanism.LIST_TO_ARRAY: (numpy_first.convert_with_numpy,),
    Mechanism.COSTLY_UNFLATTEN: (unflatten.store_the_leaves,),
    Mechanism.MISSED_FAST_PATH: (jit_once.jit_outside_the_loop,),
    Mechanism.DIFFERS: LESS_CONTROL_FLOW,
}


def patches(case: Case) -> Iterator[Patch]:
    """All that fit the finding, the best first, each once."""
    seen = set[tuple[str, str]]()
    for remedy in REMEDIES.get(case.finding.mechanism, ()):
        for patch in _valid(remedy, case):
            if (key := (patch.file.path, patch.text)) not in seen:
                seen.add(key)
                yield patch


def for_a_repro(text: str, finding: Finding, measurement: Measurement, culprit: Computation) -> Iterator[Patch]:
    """Every line of the finding is one of `text`, whatever file it names."""
    if culprit.name != finding.function and (named := culprit_of(finding, measurement)).name:
        culprit = named  # the oracle's costliest computation need not be the finding's
    file = File(culprit.definition[0] if culprit.definition else PROGRAM_FILE, text)
    finding = with_lines(finding, lambda line: replace(line, file=file.path))
    return patches(Case({PROGRAM_FILE: file}, finding, measurement, culprit, is_a_repro=True))


def culprit_of(finding: Finding, measurement: Measurement) -> Computation:
    """Of those with the name of the finding's function, the costliest one that is called from one of its lines."""
    numbers = {line.number for line in finding.stack}
    named = [each for each in measurement.computations if each.name == finding.function and each.stack]
    called = [each for each in named if each.stack[-1][1] in numbers]
    return max(called or named, key=lambda each: each[finding.metric], default=Computation(""))


def with_lines(finding: Finding, moved: Callable[[Line], Line]) -> Finding:
    contrast = finding.contrast
    if contrast and contrast.at:
        contrast = replace(contrast, at=moved(contrast.at))
    return replace(finding, place=moved(finding.place), stack=tuple(map(moved, finding.stack)), contrast=contrast)


def _valid(remedy: Remedy, case: Case) -> list[Patch]:
    """Those that are still Python. Code that a remedy did not foresee costs that remedy, and no more."""
    found = []
    with surviving(getattr(remedy, "__name__", "")):
        for patch in remedy(case):
            with contextlib.suppress(SyntaxError):
                compile(patch.text, patch.file.path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
                found.append(patch)
    return found
