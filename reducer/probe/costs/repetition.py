"""Finds what makes a few lines of Python into very many operations: a loop, a recursion, or a transformation."""

from __future__ import annotations

import ast
import functools
import linecache
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import CodeType

from .messages import Line, Mechanism
from .operations import Operation
from .sites import DERIVATIVES, Site, line_at

# With fewer rounds or levels, rewriting it would gain too little to be worth a finding.
LEAST_ROUNDS, LEAST_LEVELS, LEAST_ORDER = 3, 4, 4
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# The functions of jax that unroll a batched callback, in newer and in older releases.
UNROLLING_RULES = ("debug_batching_rule", "debug_callback_batching_rule")


@dataclass(frozen=True)
class Repetition:
    mechanism: Mechanism
    place: Line
    operations: list[Operation]
    count: int
    """Of rounds, levels, derivatives or callbacks."""
    copies: float
    """How many operations there are for each that is written."""


def repetitions(operations: Sequence[Operation], called_at: Site) -> list[Repetition]:
    """The one that makes most needless operations comes first."""
    by_site: dict[Site, list[Operation]] = defaultdict(list)
    for operation in operations:
        by_site[operation.site].append(operation)
    outside = len(called_at.users_frames)
    found = [*_nested_derivatives(by_site), *_unrolled_loops(by_site, outside), *_recursions(by_site, outside)]
    found += _batched_callbacks(by_site)
    return sorted(found, key=lambda each: -len(each.operations) * (1 - 1 / each.copies))


def _unrolled_loops(by_site: dict[Site, list[Operation]], outside: int) -> Iterator[Repetition]:
    loops_at = {
        site: [loop for line in reversed(site.stack[: len(site.stack) - outside]) for loop in _loops_around(line)]
        for site in by_site
    }
    for loop in dict.fromkeys(loop for loops in loops_at.values() for loop in loops):
        inside = [operation for site, loops in loops_at.items() if loop in loops for operation in by_site[site]]
        # A round makes each of its own operations once. Those of inner loops, and of derivatives, come more often.
        ranks = {
            each: (is_backward(each), len(set(loops_at[each.site])), len(each.site.stack)) for each in outermost(inside)
        }
        plainest = min(ranks.values())
        times = Counter((each.site, each.primitive, each.parent) for each, rank in ranks.items() if rank == plainest)
        repeated = [count for count in times.values() if count > 1]  # a first round may convert what it is given
        if (rounds := min(statistics.multimode(repeated), default=1)) >= LEAST_ROUNDS:
            yield Repetition(
                Mechanism.UNROLLED_LOOP, loop, _in_order(inside), rounds, min(rounds, _like_copies(inside))
            )


def _like_copies(operations: Sequence[Operation]) -> float:
    """Rounds on other shapes, such as layers of other widths, are no copies that one round could stand for."""
    kinds = {(each.site, each.primitive, *(var.aval.str_short() for var in each.eqn.outvars)) for each in operations}
    return len(operations) / len(kinds)


def _in_order(operations: list[Operation]) -> list[Operation]:
    return sorted(operations, key=lambda operation: operation.number)


@functools.cache
def _loops_around(line: Line) -> list[Line]:
    """Their first lines, outermost first."""
    return [line_at(line.file, head) for head, repeated in _loops(line.file) if line.number in repeated]


@functools.cache
def _loops(file: str) -> list[tuple[int, range]]:
    """Each one's first line, and the lines that it repeats."""
    try:
        nodes = list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
    except (SyntaxError, ValueError, RecursionError):
        return []
    loops = [(node.lineno, node.body[0], node.body[-1]) for node in nodes if isinstance(node, (ast.For, ast.While))]
    found = [(head, range(first.lineno, (last.end_lineno or 0) + 1)) for head, first, last in loops]
    return found + [
        (node.lineno, range(node.lineno, (node.end_lineno or 0) + 1))
        for node in nodes
        if isinstance(node, COMPREHENSIONS)
    ]


def _recursions(by_site: dict[Site, list[Operation]], outside: int) -> Iterator[Repetition]:
    levels: dict[Site, dict[CodeType, list[Line]]] = {site: defaultdict(list) for site in by_site}
    for site, lines in levels.items():
        for (code, _), line in list(zip(site.users_frames, site.stack, strict=True))[: len(site.stack) - outside]:
            lines[code].append(line)
    for code in {code for lines in levels.values() for code in lines if len(lines[code]) >= LEAST_LEVELS}:
        sites = [site for site, lines in levels.items() if code in lines]
        inside = [operation for site in sites for operation in by_site[site]]
        calls = Counter(line for site in sites for line in levels[site][code][1:])
        deepest = max(len(levels[site][code]) for site in sites)
        yield Repetition(Mechanism.INLINED_RECURSION, calls.most_common(1)[0][0], inside, deepest, _copies(inside))


def _nested_derivatives(by_site: dict[Site, list[Operation]]) -> Iterator[Repetition]:
    nests: dict[Line, list[Site]] = defaultdict(list)
    for site in by_site:
        if len(derivatives := site.calls_of(*DERIVATIVES)) >= LEAST_ORDER:
            nests[derivatives[0].stack[0]].append(site)
    for place, sites in nests.items():
        inside = [operation for site in sites for operation in by_site[site]]
        order = max(len(site.calls_of(*DERIVATIVES)) for site in sites)
        yield Repetition(Mechanism.NESTED_DERIVATIVES, place, inside, order, _copies(inside))


def _batched_callbacks(by_site: dict[Site, list[Operation]]) -> Iterator[Repetition]:
    """Under `vmap`, jax itself loops in Python over the elements of a `jax.debug.print` or `jax.debug.callback`."""
    by_call: dict[object, list[Operation]] = defaultdict(list)
    for site, made in by_site.items():
        if site.stack:
            by_call[site.users_frames] += made
    for made in by_call.values():
        if (count := _unrolled_by_jax([each for each in made if each.primitive.startswith("debug_")])) >= LEAST_ROUNDS:
            yield Repetition(Mechanism.CALLBACK_UNDER_VMAP, made[0].site.stack[0], _in_order(made), count, count)


def _unrolled_by_jax(callbacks: list[Operation]) -> int:
    """How many of them are copies that `vmap` made, which have one of `UNROLLING_RULES` on their stack.

    Inside a jitted function they do not, since jax batches that from its trace. There they share one traceback.
    """
    by_the_rule = sum(
        any(code.co_name.startswith(UNROLLING_RULES) for code, _ in each.site.frames) for each in callbacks
    )
    batched = {id(each.eqn): each.eqn for each in callbacks if each.site.calls_of("vmap")}
    return max([by_the_rule, *Counter(id(eqn.source_info.traceback) for eqn in batched.values()).values()])


def _copies(operations: Sequence[Operation]) -> float:
    return len(operations) / len({(each.site.outside_jax[:1], each.primitive) for each in operations})


def outermost(operations: Sequence[Operation]) -> list[Operation]:
    """Those that are not inside another of them."""
    among = set(operations)
    return [operation for operation in operations if operation.parent not in among]


def is_backward(operation: Operation) -> bool:
    names = (name for each in (operation, *operation.ancestors) for name in each.eqn.source_info.name_stack.stack)
    return any(type(name).__name__ == "Transform" and name.name == "transpose" for name in names)
