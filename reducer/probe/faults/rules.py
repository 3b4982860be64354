"""What one operation makes of the marks that reach it: it hands them on, hides them, absorbs them or begins one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from . import reach
from .marks import Codes, Kind, Mark, Marked, Origin, Site, are, is_finite, is_float, marked, odd_elements, zeros

PRODUCTS = {"mul", "div", "dot_general", "conv_general_dilated"}
# A mask's infinities are added to and shifted. Once they are summed up, they have spoilt a result.
SUMS = {"reduce_sum", "dot_general"}
# What these give for a NaN, or for a number that has overflowed, is arbitrary.
TO_WHOLE_NUMBERS = {"argmax", "argmin", "convert_element_type"}


@dataclass(frozen=True)
class Operation:
    eqn: Any
    site: Site
    operands: Sequence[Marked]
    codes: Codes

    @property
    def name(self) -> str:
        return self.eqn.primitive.name

    def marked_results(self, results: Sequence[Any]) -> list[Marked]:
        if not (reach.highest(self.operands) or self._masks_a_cotangent) and all(map(is_finite, results)):
            return list(map(Marked, results))
        operands = self.operands
        if all(map(is_float, results)):
            operands = [_only(operand, ~are(operand.all_codes, Kind.TESTED)) for operand in operands]
        carried = reach.carried(self.eqn, operands, results)
        return [self._marked(result, codes) for result, codes in zip(results, carried, strict=True)]

    def _marked(self, result: Any, carried: Any) -> Marked:
        (nans, infinities), are_zero = odd_elements(result), zeros(result)
        codes = np.zeros(carried.shape, np.int32)
        mask = self._mask_that_all_nans_meet(result, nans)
        rules: list[tuple[Any, Callable[[Mark | None], Mark | None]]] = [
            (nans, lambda mark: self._of_a_nan(mark, mask)),
            (infinities, self._of_an_infinity),
            (~nans & ~infinities & (carried > 0), lambda mark: mark and self._of_a_finite_one(mark, result)),
        ]
        for elements, rule in rules:
            for code in np.unique(carried[elements]):
                codes[elements & (carried == code)] = self.codes.of(rule(self.codes.mark(code)))
        codes[are(codes, Kind.MASKED_ZERO) & ~are_zero] = 0
        if self._masks_a_cotangent:
            which, *cases = self.operands
            is_masked = are_zero & (codes == 0) & reach.differ(cases) & ~are(which.all_codes, Kind.HIDDEN)
            codes[is_masked] = self.codes.of(self._begun(Kind.MASKED_ZERO))
        return marked(result, codes)

    def _begun(self, kind: Kind, given: Kind | None = None) -> Mark:
        return Mark(kind, Origin(self.name, self.site, given))

    def _of_a_nan(self, mark: Mark | None, mask: Mark | None) -> Mark:
        kind = mark.kind if mark else None
        is_given = kind in (Kind.GIVEN_NAN, Kind.GIVEN_INFINITY)
        if mark and mask and (is_given or mark.origin.is_a_gap):
            # Nothing is wrong with the data, so the fault is that of the `where` that came too late.
            return Mark(Kind.NAN, replace(mask.origin, given=mark.origin.given or kind, masked_in_value=True))
        if mark and mask and kind is Kind.NAN:
            return Mark(Kind.NAN, replace(mark.origin, masked_in_value=True))
        if mark and kind in (Kind.NAN, Kind.INFINITY):
            return Mark(Kind.NAN, mark.origin)
        if mark and kind is Kind.GIVEN_NAN and self._only_moves:
            return mark
        return self._begun(Kind.NAN, kind if is_given else None)

    def _of_an_infinity(self, mark: Mark | None) -> Mark:
        if mark is None or mark.kind in (Kind.MASKED_ZERO, Kind.TESTED):
            return self._begun(Kind.INFINITY)
        if mark.kind in (Kind.GIVEN_INFINITY, Kind.GIVEN_NAN):
            return self._begun(Kind.INFINITY, Kind.GIVEN_INFINITY) if self.name in SUMS else Mark(Kind.GIVEN_INFINITY)
        return Mark(Kind.INFINITY, mark.origin) if mark.kind is Kind.NAN else mark

    def _of_a_finite_one(self, mark: Mark, result: Any) -> Mark | None:
        if mark.kind in (Kind.MASKED_ZERO, Kind.TESTED, Kind.HIDDEN):
            return mark
        if is_float(result) or mark.kind is Kind.GIVEN_INFINITY:
            return None  # `exp(-inf)` is 0, and rightly so
        if mark.kind is Kind.GIVEN_NAN:
            is_arbitrary = self.name in TO_WHOLE_NUMBERS and result.dtype != bool
            return replace(self._begun(Kind.HIDDEN, mark.kind), hides_a_nan=True) if is_arbitrary else None
        kind = self._kind_once_finite(mark)
        return Mark(kind, mark.origin, mark.is_of_a_nan) if kind else None

    def _kind_once_finite(self, mark: Mark) -> Kind | None:
        """Of a truth value or a whole number that comes from a NaN or an infinity."""
        origin = mark.origin
        if origin.site.call == self.site.call:
            return None  # functions such as `logaddexp` make a NaN for their own use
        if self._is_a_test:
            if origin.is_a_gap:
                return None
            # It tests in order to put a number in the place of whatever went wrong.
            return Kind.HIDDEN if self.site.function == "nan_to_num" else Kind.TESTED
        if mark.kind is Kind.NAN or self.name == "convert_element_type":
            return Kind.HIDDEN
        if mark.may_be_meant:
            return None  # such an infinity is there to be compared
        return Kind.HIDDEN if self.name in TO_WHOLE_NUMBERS else Kind.TESTED

    @property
    def _only_moves(self) -> bool:
        return self.name in (*reach.MOVES, *reach.COPIES, "select_n", "device_put", "optimization_barrier", "sort")

    @property
    def _is_a_test(self) -> bool:
        """`isnan(x)` is `x != x`, and `isinf(x)` is `abs(x) == inf`."""
        if self.name not in ("eq", "ne"):
            return self.name == "is_finite"
        is_with_itself = self.eqn.invars[0] is self.eqn.invars[1]
        return is_with_itself or any(are(operand.all_codes, Kind.GIVEN_INFINITY).all() for operand in self.operands)

    @property
    def _masks_a_cotangent(self) -> bool:
        is_of_floats = self.name == "select_n" and is_float(self.operands[1].value)
        return is_of_floats and self.site.in_backward_pass and self.codes.has_met_any

    def _mask_that_all_nans_meet(self, result: Any, nans: Any) -> Mark | None:
        """Zero times NaN is NaN. If one of them meets a cotangent that is not zero, the value has it too."""
        if self.name not in PRODUCTS or not nans.any():
            return None
        masked = [_only(operand, are(operand.all_codes, Kind.MASKED_ZERO)) for operand in self.operands]
        met = reach.carried(self.eqn, masked, [result])[0][nans]
        return self.codes.mark(met.max()) if met.all() else None


def _only(array: Marked, elements: Any) -> Marked:
    return array if array.codes is None else marked(array.value, np.where(elements, array.codes, 0))
