"""Whether a patch helps by itself. Each part of a patch is asked this against the program with the earlier parts."""

import functools
from collections.abc import Callable

from oracles import Oracle, Sides
from oracles.builtin import CallRatio, lead_of
from oracles.gauges.base import TIMING_NOISE
from oracles.units import times

# A change that gains less than this is taken for noise.
LEAST_GAIN = 1 + 2 * TIMING_NOISE
# More than a busy machine makes of one run, so that a second is not needed.
BEYOND_DOUBT = 3.0

Runs = Callable[[int], Sides | None]
"""Gives the run with that number; None if it did not end."""


def no_gain(oracle: Oracle, before: Runs, after: Runs, function: str = "") -> str:
    """`function` is the jitted one that the patch is for."""
    gain = functools.partial(_gain, oracle, function)
    old, new = before(0), after(0)
    if not (old and new):
        return "it does not help"
    verdict = oracle.judge(new)
    if not verdict.noisy and not verdict.holds:
        return ""  # an exact figure that completes the cure may add little
    if gain(old, new) < LEAST_GAIN:
        is_evened_out = oracle.judge(old).margin >= LEAST_GAIN * verdict.margin
        return "it only makes the fast one slower" if is_evened_out else "it does not clearly help"
    if not verdict.noisy or _gain_of_the_whole(oracle, old, new) >= BEYOND_DOUBT:
        return ""
    old_again, new_again = before(1), after(1)
    if not (old_again and new_again):
        return "no time was left to tell its gain from noise"
    least = min(gain(a, b) for a in (old, old_again) for b in (new, new_again))
    return "" if least >= LEAST_GAIN else "its gain is within the noise"


def _gain_of_the_whole(oracle: Oracle, old: Sides, new: Sides) -> float:
    gain, lead = times(oracle.judge(old).margin, oracle.judge(new).margin), lead_of(oracle)
    if isinstance(lead, CallRatio):  # it also falls when its fast side gets slower
        return min(gain, times(lead.of(lead.slow, old), lead.of(lead.slow, new)))
    return gain


def _gain(oracle: Oracle, function: str, old: Sides, new: Sides) -> float:
    """The program's, or else that of the patched function.

    A function that goes from 2 s to 0.1 s in a program of 10 s has clearly gained, though the program is only 1.2 times
    as fast. Half of that saving must show in the program's figure too, or the cost has merely moved.
    """
    whole, lead = _gain_of_the_whole(oracle, old, new), lead_of(oracle)
    if isinstance(lead, CallRatio) or not (lead and function):
        return whole
    before, after = (sum(c[lead.metric] for c in sides.b.computations if c.name == function) for sides in (old, new))
    shows_in_the_whole = old.b[lead.metric] - new.b[lead.metric] >= (before - after) / 2
    return max(whole, before / after) if after and shows_in_the_whole else whole
