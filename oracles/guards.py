"""Every oracle has a cheap way to be met for another reason. These say when a candidate has taken it."""

import math
from collections.abc import Sequence

from oracles.measurement import COMPILE_METRICS, PHASES, Call, Computation, Measurement

# Below these, a figure says more about the machine than about the program.
NOISE = {"run_time": 0.005, "time": 0.001, "wall_time": 0.3, "compiles": 2.5, "peak_memory": 1e6}
COMPILE_NOISE = 0.06
# What a culprit may come to be called once its function is inlined.
NAMELESS = ("lambda", "scan", "while", "cond")
LARGE_CONSTANT = 100_000
HEAVY_OPERATIONS = ("convolution", "dot_general", "fft", "sort", "cholesky", "triangular_solve", "custom_call")
TELLING_OPERATIONS = (*HEAVY_OPERATIONS, "case", "while", "reduce", "reduce_window", "gather", "scatter", "transpose")
INGREDIENT_SHARE, UNROLLED = 0.62, 12
# How much wider than the original's a ratio may get when no result can show that the fast variant still works.
MAX_WIDENING = 5.0


def noise_floor(metric: str) -> float:
    return NOISE.get(metric, COMPILE_NOISE)


def in_the_noise(metric: str, original: float, candidate: float) -> str | None:
    return "the slow side sank into the noise" if candidate < min(noise_floor(metric), original / 3) else None


def has_one_culprit(measurement: Measurement, metric: str) -> bool:
    share = measurement.culprit(metric)[metric]
    if metric == "compiles":
        return share >= max(3, measurement[metric] / 5)
    return share >= 0.35 * (measurement[metric] - (measurement["idle_memory"] if metric == "peak_memory" else 0))


def counterpart(original: Measurement, candidate: Measurement, metric: str) -> Computation:
    """What has become of the original's culprit. It may have a new name, but is not what is left of another."""
    culprit = original.culprit(metric)
    others = [c for c in original.computations if c.name != culprit.name and c.name.strip("<>_") not in NAMELESS]

    def is_another(computation: Computation) -> bool:
        return any(c.name == computation.name and computation.operations.keys() <= c.operations.keys() for c in others)

    eligible = [c for c in candidate.computations if not is_another(c)]
    return max(eligible, key=lambda computation: computation[metric], default=Computation(""))


def same_cause(metric: str, original: Measurement, candidate: Measurement) -> str | None:
    if original.platform and candidate.platform not in ("", original.platform):
        return "it runs on another kind of device"
    if metric == "wall_time":
        return _same_share_of_wall_time(original, candidate)
    if metric == "peak_memory":
        return _same_memory(original, candidate)
    if not has_one_culprit(original, metric):
        return None
    before, after = original.culprit(metric), counterpart(original, candidate, metric)
    if metric == "compiles":
        if after.compiles < NOISE["compiles"] or after.eager > before.eager:
            return "no function of the program is recompiled any more"
        if after.recompiled_for != before.recompiled_for:
            return f"it is recompiled for {after.recompiled_for}, not for {before.recompiled_for}"
    elif metric in COMPILE_METRICS:
        phase = before.dominant_phase
        if (
            metric not in PHASES
            and before[phase] > 0.6 * before.compile_time
            and after[phase] < 0.4 * after.compile_time
        ):
            return f"most of the cost is no longer {phase}"
        if after.constant_bytes > max(LARGE_CONSTANT, 4.5 * before.constant_bytes):
            return "it has a new large constant"
        # XLA stops folding at some size, so a constant that has only been grown past the original's is let through.
        has_grown = after.constant_bytes > before.constant_bytes * 1.01
        if {before.folds_constants, after.folds_constants} == {True, False} and not has_grown:
            return "folding a large constant and embedding it are different costs"
        if after.compiles > 2 * before.compiles + 1:
            return "the cost now comes from recompiling"
    return None


def lost_ingredient(before: Computation, after: Computation, share_kept: float) -> str | None:
    """An operation that one edit took away with much of the cost. What is left is slow for another reason."""
    lost = (name for name in TELLING_OPERATIONS if name in before.operations and name not in after.operations)
    return next(lost, None) if share_kept < INGREDIENT_SHARE else None


def lost_unrolled(original: Computation, after: Computation, share_kept: float) -> str | None:
    """What the original had unrolled many times. Any other long loop is slow too, so it goes only if the cost stays."""
    many = [name for name in ("case", "while", *HEAVY_OPERATIONS) if original.operations.get(name, 0) >= UNROLLED]
    return (
        next((name for name in many if name not in after.operations), None) if share_kept < INGREDIENT_SHARE else None
    )


def _same_share_of_wall_time(original: Measurement, candidate: Measurement) -> str | None:
    before, after = (side["compile_time"] / max(side["wall_time"], 1e-9) for side in (original, candidate))
    if before > 0.6 and after < 0.3 or before < 0.3 and after > 0.7:
        return "the time moved between compiling and running"
    return None


def _same_memory(original: Measurement, candidate: Measurement) -> str | None:
    if not has_one_culprit(original, "peak_memory"):
        return None
    before, after = original.culprit("peak_memory"), candidate.culprit("peak_memory")
    if before.temp_bytes > before.output_bytes and after.temp_bytes <= after.output_bytes:
        return "the memory is now a result, not the culprit's working space"
    was, now = (c["peak_memory"] / max(1, c.input_bytes + c.constant_bytes) for c in (before, after))
    return "the memory is no longer out of proportion to the inputs" if now < min(was / 2, 10) else None


def same_work(original: tuple[Call, Call], candidate: tuple[Call, Call], widened: float) -> str | None:
    """Each pair is the slow call and the fast one."""
    (old_slow, old_fast), (slow, fast) = original, candidate
    if (
        old_slow.inputs == old_fast.inputs
        and slow.inputs != fast.inputs
        or _share_input(*original) > _share_input(*candidate)
    ):
        return "the two no longer get the same inputs"
    if any(old.input_bytes and not new.input_bytes for old, new in zip(original, candidate, strict=True)):
        return "one of the two ignores its inputs"
    if any(
        (old.jitted, old.recompiles) != (new.jitted, new.recompiles)
        for old, new in zip(original, candidate, strict=True)
    ):
        return "one of the two is no longer compiled as it was"
    for name in HEAVY_OPERATIONS:
        if (
            name in old_slow.operations
            and name in old_fast.operations
            and (name in slow.operations) != (name in fast.operations)
        ):
            return f"only one of the two still has a {name}"
    if not agree(old_slow.outputs, old_fast.outputs):
        return "the fast variant was gutted" if widened > MAX_WIDENING else None
    if not agree(slow.outputs, fast.outputs):
        return "results that agreed no longer do"
    if _varied(old_fast.outputs) and not _varied(fast.outputs):
        return "the results are too uniform to show that they still agree"
    return None


def _share_input(slow: Call, fast: Call) -> bool:
    return any(array in fast.inputs for array in slow.inputs)


def agree(left: Sequence[Sequence[float]], right: Sequence[Sequence[float]]) -> bool:
    if not left or [array[0] for array in left] != [array[0] for array in right]:
        return False
    for (_, *ours), (_, *theirs) in zip(left, right, strict=True):
        scale = max(map(abs, ours), default=0.0)
        if not all(math.isfinite(x) and abs(x - y) <= 2e-3 * scale for x, y in zip(ours, theirs, strict=True)):
            return False
    return True


def _varied(arrays: Sequence[Sequence[float]]) -> bool:
    return any(len(set(array[1:])) > 1 for array in arrays)
