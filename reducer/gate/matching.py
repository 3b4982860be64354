"""Finds, for each function of side B, what it was on side A."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from reducer.gate.figures import NO_COST, Costs, Function, together


@dataclass(frozen=True)
class Pair:
    function: Function
    now: Costs
    before: Costs | None
    """None for a function that is new."""
    inherited: Costs
    """What it may have taken over from functions that are gone, as when one was written into it."""

    def rise(self, metric: str) -> float:
        return max(0.0, self.now[metric] - (self.before or NO_COST)[metric])


def match(now: Mapping[Function, Costs], before: Mapping[Function, Costs]) -> list[Pair]:
    gone = [function for function in before if function not in now]
    new = [function for function in now if function not in before]
    lost, gained = together(before[function] for function in gone), together(now[function] for function in new)
    unclaimed = {metric: max(0.0, lost[metric] - gained[metric]) for metric in lost}

    def was(function: Function) -> Costs | None:
        earlier = [function] if function in before else _predecessors(function, gone, new)
        return together(before[each] for each in earlier) if earlier else None

    return [Pair(function, costs, was(function), unclaimed) for function, costs in now.items()]


def _predecessors(function: Function, gone: Sequence[Function], new: Sequence[Function]) -> Sequence[Function]:
    """Those that it may be after an edit of its line, a move to another file, or a new name."""
    namesakes = [other for other in gone if other.name == function.name]
    if namesakes:
        return [other for other in namesakes if other.defined_in == function.defined_in] or namesakes
    # `step` may have become `train_step` and `eval_step`.
    if not function.eager and (akin := [other for other in gone if not other.eager and _are_akin(other, function)]):
        return akin
    # If more functions came than went, there is no telling which of them were renamed.
    came, went = (sum(not each.eager for each in functions) for functions in (new, gone))
    return gone if not function.eager and came <= went else []


def _are_akin(one: Function, other: Function) -> bool:
    """The words of one's name are all in the other's."""
    ours, theirs = (set(function.name.split("_")) - {""} for function in (one, other))
    return ours <= theirs or theirs <= ours
