"""Whole small programs that show a finding, to be tried before any search through the user's program.

Each is only a guess, and is judged like any candidate. It repeats its work as often as the program did, and spells
that count as a plain number, which can then become the knob.
"""

import itertools
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import replace

from reducer.findings.finding import Finding
from reducer.passes.shortcuts import caching, derivatives, lists, unflattening
from reducer.probe.costs.messages import Mechanism
from reducer.program.apply import with_imports
from reducer.program.evidence import Evidence
from reducer.program.program import Program

MAX_SHORTCUTS = 3

# Each gives sources in canonical form, the likeliest first. They may be indented, and leave out the usual imports.
WRITERS: dict[Mechanism, Callable[[Finding, Evidence], Iterator[str]]] = {
    Mechanism.NEW_STATIC_VALUE: caching.new_static_values,
    Mechanism.NEW_SHAPE: caching.new_shapes,
    Mechanism.NEW_STRUCTURE: caching.new_structures,
    Mechanism.NEW_FUNCTION: caching.new_functions,
    Mechanism.KEPT_BY_CACHE: caching.kept_static_objects,
    Mechanism.NESTED_DERIVATIVES: derivatives.nested,
    Mechanism.LIST_TO_ARRAY: lists.converted_lists,
    Mechanism.COSTLY_UNFLATTEN: unflattening.rebuilt_pytrees,
}


def shortcuts(finding: Finding, program: Program, evidence: Evidence) -> Iterator[Program]:
    """The likeliest first. `evidence` is that of `program`."""
    # A program that is written anew would lack what the user asked to keep, and the callables that the oracle names.
    must_keep_something = program.kept_lines or program.kept_imports or program.timed
    if finding.mechanism in WRITERS and not must_keep_something:
        for source in itertools.islice(WRITERS[finding.mechanism](finding, evidence), MAX_SHORTCUTS):
            yield with_imports(replace(program, source=textwrap.dedent(source).strip() + "\n", knob=""))
