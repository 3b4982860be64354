"""What one run says of why a program is slow, and whose matter that is. It names their code, so it is only printed."""

from collections import Counter
from functools import partial
from typing import Any

from oracles import Computation
from oracles.choose import NOTABLE
from oracles.faults import Wrong
from oracles.gauges import Gauge
from oracles.gauges.compiling import REPEATED
from oracles.gauges.running import spelled_out
from oracles.reading import MOST
from oracles.units import show
from reducer.program.entry import Entry
from reducer.program.place import PROGRAM_FILE

SHOWN_LINES = 4
# Operations. Nobody writes so many on a few lines without a loop.
NOTABLE_SIZE = 500


def diagnose(gauge: Gauge, entry: Entry, changed_packages: list[str]) -> dict[str, Any]:
    """`changed_packages` are those of which side A has another release."""
    b, culprit = gauge.original.b, gauge.cause.culprit

    place = partial(_place, entry)
    is_wrong, holds = isinstance(gauge.oracle, Wrong), gauge.oracle.judge(gauge.original).holds
    in_python = Counter[tuple[str, str]]()
    for line in b.python:
        in_python.update({(place(*line.stack[-1]), line.name): line.python_time})
    return {
        "hot_spot": {name: round(share, 2) for name, share in gauge.cause.hot_spots.items() if gauge.cause.cost},
        "culprit": {"name": culprit.name, "place": place(*culprit.stack[-1])} if culprit.stack else None,
        "lines": [
            {"place": place(file, line), "operations": count} for file, line, count in culprit.lines[:SHOWN_LINES]
        ],
        "python": [
            {"place": where, "inside": name, "seconds": round(seconds, 3)}
            for (where, name), seconds in in_python.most_common(SHOWN_LINES)
            if seconds > b["wall_time"] / 20
        ],
        "recompiles": [
            {"name": c.name, "place": place(*c.stack[-1]), "compiles": c.compiles, "reason": _reason(c)}
            for c in b.computations
            if c.stack and _is_recompiled(c)
        ],
        "matter": _whose(gauge, changed_packages) if holds and not is_wrong else None,
        "fault_at": place(*culprit.stack[-1]) if is_wrong and holds and culprit.stack else None,
    }


def in_short(gauge: Gauge, entry: Entry) -> str:
    oracle, culprit = gauge.oracle, gauge.cause.culprit
    what = oracle.headline(gauge.original) if isinstance(oracle, Wrong) else listed(gauge.cause.hot_spots)
    return (what or str(oracle)) + (f", at {_place(entry, *culprit.stack[-1])}" if culprit.stack else "")


def _place(entry: Entry, file: str, line: int) -> str:
    return "{}:{}".format(*entry.place(str(entry.path) if file == PROGRAM_FILE else file, line))


def _is_recompiled(computation: Computation) -> bool:
    """jax compiles each of its own operations for each shape, so setting up a model compiles many, once."""
    is_notable = computation.compiles >= NOTABLE["compiles"] and computation.compile_time > NOTABLE["compile_time"]
    return is_notable if computation.eager else computation.compiles >= REPEATED


def _reason(computation: Computation) -> str:
    if computation.recompiled_for == "new shapes" and computation.reshaped:
        return "new shapes, such as {} and then {}".format(*map(tuple, computation.reshaped))
    if computation.recompiled_for == "new static values" and computation.varying:
        changed = ", ".join(f"`{name}`" for name in computation.varying)
        return f"new static values (among the caller's numbers, {changed} changed)"
    return computation.recompiled_for


def _whose(gauge: Gauge, changed_packages: list[str]) -> dict[str, str]:
    culprit, spots, lead = gauge.cause.culprit, gauge.cause.hot_spots, gauge.lead
    package, operations = gauge.library(gauge.cause), sum(culprit.inlined.values())
    if changed_packages:
        whose, why = (
            "JAX" if "jax" in changed_packages else changed_packages[0],
            "the same program is fast on the other release",
        )
    elif lead is None or not gauge.absolute:
        whose, why = "", "a comparison shows no more than that the two differ"
    elif culprit.recompiled_for == "a new function" and not culprit.definition and package not in ("", "jax"):
        whose, why = package, "it makes a new function to compile for each call"
    elif _is_recompiled(culprit):
        whose, why = "the program", f"it has `{culprit.name}` compiled again for {culprit.recompiled_for}"
    elif gauge.focus == "wall_time" and package in ("", "jax"):
        whose, why = (
            "the program",
            "it has jax work in Python, outside compiled code" if package else "the time is in its own Python",
        )
    elif gauge.focus == "wall_time":
        whose, why = "", f"the time is inside {package}. If `jit` cannot be put around that call, it is {package}'s"
    elif "a large constant" in spots:
        whose, why = "the program", "a jitted function closes over a large array, which XLA must take in as a constant"
    elif any(spot.startswith("XLA's copy") for spot in spots):
        whose, why = "the program", "XLA copies a large array, as it must for an argument that is not donated"
    elif "many operations" in spots and sum(count for _, _, count in culprit.lines) > MOST * operations > NOTABLE_SIZE:
        whose, why = "the program", f"a few of its lines make most of {operations:,} operations, as unrolled loops do"
    elif "kept alive by jax's caches" in spots:
        whose, why = "the program", "jax's caches keep its static arguments and constants alive"
    else:
        whose, why = "", "nothing in the program stands out, so it may be JAX's. A repro will show its maintainers"
    return {"whose": whose, "why": why}


def sentences(diagnosis: dict[str, Any]) -> list[str]:
    culprit, matter, lines = diagnosis["culprit"], diagnosis["matter"], []
    for found in diagnosis["recompiles"]:
        lines.append(
            f"`{found['name']}` ({found['place']}) is compiled {found['compiles']} times, for {found['reason']}."
        )
    if culprit and diagnosis["lines"]:
        made = ", ".join(f"{line['place']} ({line['operations']:,})" for line in diagnosis["lines"])
        lines.append(f"The lines that make most operations of `{culprit['name']}`: {made}.")
    for line in diagnosis["python"]:
        lines.append(
            f"{show(line['seconds'], 'time')} in Python at {line['place']}, inside {spelled_out(line['inside'])}."
        )
    if diagnosis["hot_spot"]:
        at = f", at {culprit['place']}" if culprit else ""
        lines.append(f"Hot spot{at}: {listed(diagnosis['hot_spot'])}.")
    if diagnosis["fault_at"]:
        lines.append(f"It comes from {diagnosis['fault_at']}.")
    if matter:
        lines.append(
            f"Whose matter: {matter['whose']}'s, since {matter['why']}."
            if matter["whose"]
            else f"Whose matter: not known; {matter['why']}."
        )
    return lines


def listed(hot_spots: dict[str, float]) -> str:
    return "; ".join(name if share == 1 else f"{name} ({share:.0%})" for name, share in hot_spots.items())
