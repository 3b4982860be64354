"""Remedies: rewrites that should make a program fast and change no result. They run nothing.

Each looks at the measured cause, and says nothing unless it is its own. They serve the user's files and repros alike.
"""

import ast
import contextlib
from collections.abc import Callable, Iterator

from reducer.editing.offers import surviving
from reducer.remedies import buckets, closed_over, donation, jit_eager, jit_once, loops, numpy_first, select, traced
from reducer.remedies.case import Case, Patch

Remedy = Callable[[Case], Iterator[Patch]]

SAFE: tuple[Remedy, ...] = (
    closed_over.pass_as_argument,
    traced.trace_static_argument,
    jit_once.jit_outside_the_loop,
    donation.donate,
    numpy_first.convert_with_numpy,
    jit_eager.jit_the_call,
    select.where_for_cond,
    loops.unroll,
)
# In the user's code, these would need changes that no rule can make. On a repro they show the way.
FOR_REPROS: tuple[Remedy, ...] = (buckets.pad_to_buckets,)


def patches(remedy: Remedy, case: Case) -> list[Patch]:
    """Those that are still Python. Code that a remedy did not foresee costs that remedy, and no more."""
    found = []
    with surviving(getattr(remedy, "__name__", "")):
        for patch in remedy(case):
            with contextlib.suppress(SyntaxError):
                ast.parse(patch.text)
                found.append(patch)
    return found
