"""`checkpoint` for a differentiated loop, which otherwise keeps the intermediate values of every round."""

import ast
import math
from collections.abc import Iterator
from typing import NamedTuple

from reducer.program.edit import Change
from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File, argument, has_only
from reducer.remedies.soundness.both_branches import calls_back

BODIES = {"scan": (0, "f"), "map": (0, "f"), "fori_loop": (2, "body_fun")}
IN_STRETCHES = '''\
def {name}(step, carry, xs=None, length=None):
    """`lax.scan`. Its gradient keeps one carry for each stretch of rounds, and computes the others again."""
    length = len({leaves}(xs)[0]) if length is None else length
    rounds = max((n for n in range(1, int(length**0.5) + 1) if length % n == 0), default=1)
    xs = {map}(lambda x: x.reshape(length // rounds, rounds, *x.shape[1:]), xs)
    stretch = {checkpoint}(lambda carry, xs: {scan}(step, carry, xs, rounds))
    carry, ys = {scan}(stretch, carry, xs, length // rounds)
    return carry, {map}(lambda y: y.reshape(length, *y.shape[2:]), ys)
'''
NAMES = {"leaves": "jax.tree.leaves", "map": "jax.tree.map", "checkpoint": "jax.checkpoint", "scan": "jax.lax.scan"}


class Scan(NamedTuple):
    """The texts of a loop's parts, as `scan` takes them."""

    step: str
    carry: str
    xs: str
    length: str
    result: str = ""
    """What picks the loop's result from that of `scan`."""


def checkpoint_a_loop(case: Case) -> Iterator[Patch]:
    """The form that was measured comes first."""
    for file, loop in case.calls_at(case.finding.place, *BODIES):
        if file.meaning(loop.func).startswith("jax.lax.") and (
            body := argument(loop, *BODIES[file.name_of(loop.func)])
        ):
            checkpoint, imports = file.name_for("jax.checkpoint")
            changes = imports + file.wrap(body, f"{checkpoint}(", ")")
            of_the_body = [Patch("`jax.checkpoint` the loop's body", file, changes, calls_back(case.code, loop))]
            in_stretches = list(_in_stretches(case, file, loop))
            yield from in_stretches + of_the_body if "stretches" in case.edit else of_the_body + in_stretches


def _in_stretches(case: Case, file: File, loop: ast.Call) -> Iterator[Patch]:
    spelled = {key: file.name_for(qualified) for key, qualified in NAMES.items()}
    names, changes = {key: name for key, (name, _) in spelled.items()}, [c for _, new in spelled.values() for c in new]
    if not (scan := _as_a_scan(file, loop, changes)):
        return
    is_reshaped = False
    if case.is_a_repro:
        changes.append(file.replace(loop, _nested(scan, case.finding.count, names)))
        is_reshaped = not scan.result and not _hides_the_shape_of_its_outputs(case, loop)
    else:
        name = file.fresh("scan_in_stretches")
        changes.append(file.define(loop, IN_STRETCHES.format(name=name, **names)))
        called = f"{name}({scan.step}, {scan.carry}, {scan.xs}){scan.result}"
        changes.append(file.replace(loop, called) if scan.result else file.replace(loop.func, name))
    yield Patch("`jax.checkpoint` stretches of the loop", file, changes, calls_back(case.code, loop), is_reshaped)


def _as_a_scan(file: File, loop: ast.Call, imports: list[Change]) -> Scan | None:
    if file.name_of(loop.func) == "scan" and has_only(loop, 4, "xs", "length") and len(loop.args) >= 2:
        xs, length = argument(loop, 2, "xs"), argument(loop, 3, "length")
        xs_text = file.text_of(xs) if xs else "None"
        return Scan(
            file.text_of(loop.args[0]), file.text_of(loop.args[1]), xs_text, file.operand(length) if length else ""
        )
    if file.name_of(loop.func) == "fori_loop" and has_only(loop, 4) and len(loop.args) == 4:
        (lower, upper, body, carry), (arange, needed) = loop.args, file.name_for("jax.numpy.arange")
        imports += needed
        state, index = file.fresh("carry"), file.fresh("i")
        step = f"lambda {state}, {index}: ({file.operand(body)}({index}, {state}), None)"
        return Scan(step, file.text_of(carry), f"{arange}({file.text_of(lower)}, {file.text_of(upper)})", "", "[0]")
    return None


def _nested(scan: Scan, length: int, names: dict[str, str]) -> str:
    """For this one length. What the rounds give out gets one more axis."""
    rounds = max(n for n in range(1, math.isqrt(length) + 1) if length % n == 0)
    if scan.xs == "None":
        inner, outer = f"length={rounds}", f"length={scan.length} // {rounds}"
    else:
        inner, outer = "part", f"{names['map']}(lambda x: x.reshape(-1, {rounds}, *x.shape[1:]), {scan.xs})"
    stretch = f"{names['checkpoint']}(lambda start, part: {names['scan']}({scan.step}, start, {inner}))"
    return f"{names['scan']}({stretch}, {scan.carry}, {outer}){scan.result}"


def _hides_the_shape_of_its_outputs(case: Case, scan: ast.Call) -> bool:
    """Only the carry is read, or the outputs are at once reduced to one number."""
    use = case.code.parent(scan)
    match use:
        case ast.Subscript(slice=ast.Constant(value=0)) | ast.Assign(targets=[ast.Tuple(elts=[_, ast.Name(id="_")])]):
            return True
        case ast.Subscript() if isinstance(method := case.code.parent(use), ast.Attribute):
            call = case.code.parent(method)
            return method.attr in ("sum", "mean", "max", "min") and isinstance(call, ast.Call) and has_only(call, 0)
    return False
