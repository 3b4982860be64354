"""Runs a jaxpr one equation at a time, and follows each NaN or infinity in it, element by element."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..costs.operations import bodies
from ..lift import structures
from . import screen
from .marks import Codes, Kind, Mark, Marked, Origin, Site, are, is_finite, marked, odd_elements, zeros
from .reach import highest
from .rules import Operation

# In place of a primitive: the values were finite op by op.
ONLY_COMPILED = "the compiled computation"
# A NaN that a loop has carried for so many rounds is taken to explain the rest of them.
ROUNDS_WITH_A_NAN = 1000


class _Pattern(NamedTuple):
    """The codes of an array whose elements are marked by their values alone."""

    nan: int
    infinity: int
    finite: int
    zero: int

    @classmethod
    def of(cls, array: Marked) -> _Pattern | None:
        (nans, infinities), codes = odd_elements(array.value), array.all_codes
        are_masked = are(codes, Kind.MASKED_ZERO)
        groups = [np.unique(codes[elements]) for elements in (nans, infinities, ~(nans | infinities | are_masked))]
        if any(len(group) > 1 for group in groups):
            return None
        return cls(*(int(group.max(initial=0)) for group in (*groups, codes[are_masked])))

    def on(self, value: Any) -> Marked:
        if not any(self):
            return Marked(value)
        groups = [*odd_elements(value), zeros(value)]
        return marked(value, np.select(groups, [self.nan, self.infinity, self.zero or self.finite], self.finite))


class Flow:
    def __init__(self, codes: Codes, look_up: Callable[[Any], Marked], on_reached: Callable[[Marked], None]) -> None:
        """`look_up` marks a constant. `on_reached` is told of what leaves a computation other than as a result."""
        self.codes, self._look_up, self._on_reached = codes, look_up, on_reached
        self._screens: dict[int, Any] = {}
        self._times_seen: Counter[Hashable] = Counter()
        self._patterns: dict[Hashable, list[Any]] = {}

    def follow(
        self, closed: Any, arguments: Sequence[Marked], results: Sequence[Any], alarms: Any, site: Site
    ) -> list[Marked]:
        """Marks the results of a compiled run.

        Taking a run apart is slow, and a mask comes up in every step. So of runs that look alike from outside, only
        the first and every power of two is taken apart, and the others are marked as the latest of those was.
        """
        look = id(closed), site, np.asarray(alarms).tobytes(), *map(_marks_in, arguments), *map(_values_in, results)
        times = self._times_seen[look]
        self._times_seen[look] += 1
        if times & (times - 1) and all(self._patterns.get(look, [None])):
            return [pattern.on(result) for pattern, result in zip(self._patterns[look], results, strict=True)]
        found = self._evaluate(closed, arguments, site)
        settled = [self.settled(result, each.codes, site) for result, each in zip(results, found, strict=True)]
        self._patterns[look] = list(map(_Pattern.of, settled))
        return settled

    def settled(self, value: Any, codes: Any, site: Site, otherwise: int = 0) -> Marked:
        """Fits codes to what the compiled code really gave. `otherwise` is for odd elements that have none."""
        if codes is None and is_finite(value):
            return Marked(value)
        nans, infinities = odd_elements(value)
        codes = np.broadcast_to(0 if codes is None else codes, nans.shape)
        codes = np.where(nans | infinities | are(codes, Kind.MASKED_ZERO, Kind.TESTED, Kind.HIDDEN), codes, 0)
        for elements, kind in ((nans, Kind.NAN), (infinities, Kind.INFINITY)):
            if (unexplained := elements & (codes == 0)).any():
                codes[unexplained] = otherwise or self.codes.of(Mark(kind, Origin(ONLY_COMPILED, site)))
        return marked(value, codes)

    def _evaluate(self, closed: Any, arguments: Sequence[Marked], around: Site) -> list[Marked]:
        jaxpr = getattr(closed, "jaxpr", closed)
        constants = map(self._look_up, getattr(closed, "consts", ()))
        values = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*constants, *arguments), strict=True))

        def look_up(atom: Any) -> Marked:
            return self._literal(atom.val, around) if hasattr(atom, "val") else values[atom]

        for eqn in jaxpr.eqns:
            results = self._apply(eqn, list(map(look_up, eqn.invars)), around.of(eqn))
            values.update(zip(eqn.outvars, results, strict=True))
        return list(map(look_up, jaxpr.outvars))

    def _literal(self, value: Any, site: Site) -> Marked:
        literal = self._look_up(value)
        if site.function and are(highest([literal]), Kind.GIVEN_NAN):
            # jax's own functions give a literal NaN for an input outside their domain.
            own = self.codes.of(Mark(Kind.NAN, Origin(site.function, site)))
            return marked(value, np.where(are(literal.codes, Kind.GIVEN_NAN), own, literal.codes))
        return literal

    def _apply(self, eqn: Any, operands: list[Marked], site: Site) -> list[Marked]:
        name, values = eqn.primitive.name, [operand.value for operand in operands]
        if name in screen.INLINED:
            return self._evaluate(structures.callee(eqn), operands, site)
        if name == "cond":
            branch = eqn.params["branches"][int(values[0])]
            return self._decided_by(operands[:1], self._evaluate(branch, operands[1:], site))
        if name in ("scan", "while"):
            results, alarms = self._screen(eqn, screen.of_equation)(*values)
            if _is_quiet(operands, results, alarms):
                return list(map(Marked, results))
            return (self._scan if name == "scan" else self._while)(eqn.params, operands, results, site)
        if name in screen.CALLBACKS:
            for operand in operands:
                self._on_reached(operand)
        return Operation(eqn, site, operands, self.codes).marked_results(screen.bind(eqn, values))

    def _decided_by(self, predicates: Sequence[Marked], results: list[Marked]) -> list[Marked]:
        """All that a branch or a loop gives depends on its predicate."""
        if not (mark := self.codes.mark(highest(predicates))):
            return results
        if not results:
            self._on_reached(predicates[0])
        hidden = self.codes.of(Mark(Kind.HIDDEN, mark.origin, mark.hides_a_nan))
        return [marked(result.value, np.maximum(result.all_codes, hidden)) for result in results]

    def _screen(self, piece: Any, make: Callable[[Any], Any]) -> Any:
        if id(piece) not in self._screens:
            self._screens[id(piece)] = make(piece)
        return self._screens[id(piece)]

    def _round(self, body: Any, arguments: list[Marked], site: Site) -> list[Marked]:
        results, alarms = self._screen(body, screen.of_jaxpr)(*(argument.value for argument in arguments))
        if _is_quiet(arguments, results, alarms):
            return list(map(Marked, results))
        return self.follow(body, arguments, results, alarms, site)

    def _scan(self, params: Any, operands: list[Marked], results: list[Any], site: Site) -> list[Marked]:
        constants, state, scanned = screen.scan_operands(params, operands)
        stacked = [Marked(result).all_codes for result in results[len(state) :]]
        rounds_with_a_nan = itertools.count()
        for index in range(params["length"])[:: -1 if params["reverse"] else 1]:
            items = [marked(value[index], None if codes is None else codes[index]) for value, codes in scanned]
            found = self._round(params["jaxpr"], [*constants, *state, *items], site)
            state = found[: len(state)]
            for codes, item in zip(stacked, found[len(state) :], strict=True):
                codes[index] = item.all_codes
            if _has_a_nan(state) and next(rounds_with_a_nan) > ROUNDS_WITH_A_NAN:
                break
        pairs = zip(results, [*(carry.codes for carry in state), *stacked], strict=True)
        return [self.settled(result, codes, site, otherwise=highest(state)) for result, codes in pairs]

    def _while(self, params: Any, operands: list[Marked], results: list[Any], site: Site) -> list[Marked]:
        for_test, for_body, state = screen.while_operands(params, operands)
        rounds_with_a_nan, decisive = itertools.count(), Marked(True)
        while not (_has_a_nan(state) and next(rounds_with_a_nan) > ROUNDS_WITH_A_NAN):
            (running,) = self._round(params["cond_jaxpr"], [*for_test, *state], site)
            decisive = running if decisive.codes is None else decisive
            if not np.asarray(running.value).any():
                break
            found = self._round(params["body_jaxpr"], [*for_body, *state], site)
            state = [_in_running_lanes(running.value, new, old) for new, old in zip(found, state, strict=True)]
        pairs = zip(results, state, strict=True)
        settled = [self.settled(result, carry.codes, site, otherwise=highest(state)) for result, carry in pairs]
        return self._decided_by([decisive], settled)


def _in_running_lanes(running: Any, new: Marked, old: Marked) -> Marked:
    codes = screen.in_running_lanes(running, new.all_codes, old.all_codes) if highest([new, old]) else None
    return marked(screen.in_running_lanes(running, new.value, old.value), codes)


def _is_quiet(arguments: Sequence[Marked], results: Sequence[Any], alarms: Any) -> bool:
    return not (highest(arguments) or np.asarray(alarms).any()) and all(map(is_finite, results))


def _has_a_nan(arrays: Sequence[Marked]) -> bool:
    return bool(are(highest(arrays), Kind.NAN))


def _marks_in(array: Marked) -> bytes:
    return b"" if array.codes is None else np.unique(array.codes).tobytes()


def _values_in(value: Any) -> tuple[bool, ...]:
    return tuple(bool(elements.any()) for elements in (*odd_elements(value), zeros(value)))


def sites_in(closed: Any, around: Site) -> Iterator[tuple[str, Site]]:
    """Each primitive, with the site that an origin there would have."""
    for eqn in getattr(closed, "jaxpr", closed).eqns:
        site, inner = around.of(eqn), list(bodies(eqn))
        if eqn.primitive.name not in screen.INLINED:
            yield eqn.primitive.name, site
        for body in inner:
            yield from sites_in(body, site)
