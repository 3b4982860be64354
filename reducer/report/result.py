"""The content of `result.json`. docs/reports.md describes the format."""

import difflib
import os
import platform
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import ROUND_UP, Context
from typing import Any

from packaging.utils import canonicalize_name

from oracles import Computation, Measurement, Oracle, Sides
from oracles.builtin import CallRatio, Comparison, lead_of
from oracles.faults import Wrong
from oracles.gauges import Gauge
from oracles.measurement import METRICS
from oracles.reading import Reading
from reducer.claim.runs import Run
from reducer.findings.sentences import Wording
from reducer.program import size
from reducer.program.entry import Entry
from reducer.program.place import PROGRAM_FILE
from reducer.program.vocabulary import PLAIN_DIGITS, is_plain
from reducer.report.diagnosis import finding_as_json
from reducer.stages.closing import Fast, Repro
from reducer.trials import host
from reducer.trials.environment import Interpreter
from reducer.trials.requirements import ACCELERATOR_PACKAGES, public_packages

FORMAT = 1
SHOWN_COMPUTATIONS = 8
# A repro that has this share of the program's tokens, beyond those that any repro needs, still shows its design.
MUCH = 0.25
# A finding's lines are in a private copy of the repro, whose path must not be written.
IN_THE_REPRO = Wording(lambda line: f"repro.py:{line.number}")


def of_check(gauge: Gauge, entry: Entry, seconds: float, trials: int) -> dict[str, Any]:
    """It names the user's functions and files, so it is printed and never put in the output folder."""
    oracle, sides = gauge.oracle, gauge.original
    first = gauge.cause.culprit if isinstance(oracle, Wrong) else sides.b.culprit(oracle.needs.focus)
    ranked = sorted(sides.b.computations, key=lambda computation: -computation["wall_time"])
    computations = list({id(c): c for c in [first, *ranked] if c.name}.values())[:SHOWN_COMPUTATIONS]
    status = "slow" if oracle.judge(sides).holds else "not_slow"
    return _header(status, oracle, seconds, trials) | {
        "before": _figures(oracle, [sides]) | _found(oracle, sides, in_detail=True),
        "computations": [_computation(computation, entry) for computation in computations],
    }


def of_failure(status: str, oracle: Oracle, sides: Sides, source: str, seconds: float, trials: int) -> dict[str, Any]:
    return _header(status, oracle, seconds, trials) | {"before": _size(source) | _figures(oracle, [sides])}


def of_repro(
    gauge: Gauge,
    restated: Oracle,
    source: str,
    repro: Repro,
    sides: Mapping[str, tuple[Interpreter, Mapping[str, str]]],
    notes: Mapping[str, str],
) -> dict[str, Any]:
    confirmed, scale = repro.confirmed, repro.step.scale
    oracle, original, before, after = gauge.oracle, gauge.original, _size(source), _size(confirmed.text)
    applies = {"kept_library": bool(confirmed.program.libraries), "stand_in": not confirmed.program.libraries}
    applies["not_lifted"] = repro.step.lifted_from == "trace"
    applies["side_a"] = True
    notes = {name: text for name, text in notes.items() if text and applies.get(name)}
    if (library := gauge.library(confirmed.runs[0].reading)) in size.libraries(confirmed.text).values():
        notes["library_is_the_cause"] = library
    middle = sorted(confirmed.runs, key=lambda run: oracle.judge(run.sides).margin)[len(confirmed.runs) // 2]
    packages = ["jax", "jaxlib", "numpy", *sorted(set(size.libraries(confirmed.text).values()))]
    summary: dict[str, Any] = _header("confirmed", restated, 0.0, 0) | {
        "before": before | _figures(oracle, [original]) | _hot_spot(gauge.cause),
        "after": after | _figures(oracle, [run.sides for run in confirmed.runs]) | _hot_spot(confirmed.runs[0].reading),
        "much_of_the_program": after["tokens"] > size.TINY + MUCH * before["tokens"],
        "prints": middle.sides.b.stdout[-2000:],
        "environment": {
            "system": f"{platform.system()} {platform.machine()}",
            "cores": os.cpu_count(),
            "platform": original.b.platform,
            "device": confirmed.runs[0].trial.details.get("device", ""),
            "devices": confirmed.runs[0].trial.details.get("devices", 1),
            "runtime": " ".join(confirmed.runs[0].trial.details.get("runtime", "").split()),
            "driver": host.nvidia_driver() if original.b.platform == "gpu" and not original.b.target else "",
            **({"target": original.b.target} if original.b.target else {}),
            "sides": {
                name: _side(interpreter, variables, packages) for name, (interpreter, variables) in sides.items()
            },
        },
        "notes": {**notes, "lifted": repro.step.lifted_from} if repro.step.lifted_from else notes,
        "data": list(confirmed.data),
    }
    summary["before"] |= _found(oracle, original, in_detail=False)
    summary["after"] |= _found(restated, confirmed.runs[0].sides, in_detail=True)
    if scale and confirmed.value:
        summary["driving_size"] = {"before": _rounded_up(round(scale.original)), "after": confirmed.value}
    wording = replace(IN_THE_REPRO, changed_package=_changed_package(summary["environment"]["sides"]))
    summary["finding"] = repro.finding and finding_as_json(repro.finding, wording)
    summary["fast"] = repro.fast and _fast(repro.fast, repro, lead_of(oracle))
    return summary


def _changed_package(sides: Mapping[str, Any]) -> str:
    ours, theirs = sides["b"]["packages"], sides.get("a", sides["b"])["packages"]
    return next((name for name in ours if theirs.get(name) != ours[name]), "")


def _fast(fast: Fast, repro: Repro, lead: Comparison | None) -> dict[str, Any]:
    lines = difflib.unified_diff(repro.confirmed.text.splitlines(), fast.text.splitlines(), n=1, lineterm="")
    costs = _costs(lead, fast.runs)
    return {
        "edit": fast.edit,
        "changes_results": fast.changes_results,
        "figure": statistics.median(costs) if costs else None,
        "runs": costs,
        "repro_figure": statistics.median(_costs(lead, repro.confirmed.runs)) if costs else None,
        "diff": "\n".join("..." if line.startswith("@@") else line for line in list(lines)[3:] if line.strip()),
    }


def _costs(lead: Comparison | None, runs: Sequence[Run]) -> list[float]:
    """The oracle's figures, but under a ratio those of its slow side, which is what an edit should lower."""
    if isinstance(lead, CallRatio):
        return [lead.of(lead.slow, run.sides) for run in runs]
    return [run.sides.b[lead.metric] for run in runs] if lead else []


def _rounded_up(size: int) -> int:
    """The program's size is one of the user's numbers. Up, as the repro's is, so that rounding is no growth."""
    return size if is_plain(size) else int(Context(PLAIN_DIGITS, ROUND_UP).plus(size))


def _header(status: str, oracle: Oracle, seconds: float, trials: int) -> dict[str, Any]:
    lead = lead_of(oracle)
    named = {"metric": lead.metric, "unit": lead.unit} if lead else {}
    return {
        "format": FORMAT,
        "status": status,
        "oracle": str(oracle),
        **named,
        "seconds": round(seconds, 1),
        "trials": trials,
    }


def _size(source: str) -> dict[str, Any]:
    return {"lines": size.count_lines(source), "tokens": size.count_tokens(source)}


def _found(oracle: Oracle, sides: Sides, in_detail: bool) -> dict[str, str]:
    """The program's own message or values are only for the user's eyes."""
    if not isinstance(oracle, Wrong):
        return {}
    return {"found": oracle.headline(sides)} | ({"detail": oracle.detail(sides)} if in_detail else {})


def _hot_spot(reading: Reading) -> dict[str, Any]:
    return {"hot_spot": {name: round(share, 2) for name, share in reading.hot_spots.items()}}


def _figures(oracle: Oracle, runs: list[Sides]) -> dict[str, Any]:
    """Medians over the runs."""
    lead = lead_of(oracle)
    figures = [figure for sides in runs if (figure := (lead or oracle).judge(sides).figure) is not None]
    found: dict[str, Any] = {"figure": statistics.median(figures) if figures else None, "runs": figures}
    found["b"] = _metrics([sides.b for sides in runs])
    if other := [sides.a for sides in runs if sides.a]:
        found["a"] = _metrics(other)
    if isinstance(lead, CallRatio):
        names = {"slow": lead.slow, "fast": lead.fast}
        found["calls"] = {
            role: statistics.median(lead.of(name, sides) for sides in runs) for role, name in names.items()
        }
    return found


def _metrics(measurements: list[Measurement]) -> dict[str, float]:
    shown = (*METRICS, "collective_bytes") if measurements[0].metrics.get("collective_bytes") else METRICS
    return {metric: round(statistics.median(m[metric] for m in measurements), 6) for metric in shown}


def _computation(computation: Computation, entry: Entry) -> dict[str, Any]:
    file, line = computation.stack[-1] if computation.stack else ("", 0)
    figures = {name: round(computation[name], 6) for name in METRICS if name != "wall_time"}
    file, line = entry.place(str(entry.path) if file == PROGRAM_FILE else file, line) if file else ("", 0)
    place = {"file": file, "line": line}
    place["defined_in"] = computation.defined_in and os.path.relpath(computation.defined_in)
    place["distinction"] = computation.distinction
    return {"name": computation.name, **place, **figures, "recompiled_for": computation.recompiled_for}


def _side(interpreter: Interpreter, variables: Mapping[str, str], packages: list[str]) -> dict[str, Any]:
    names: list[str] = [
        canonicalize_name(name) for package in packages for name in interpreter.providers.get(package, [package])
    ]
    names += [name for name in interpreter.versions if name.startswith(ACCELERATOR_PACKAGES)]
    versions = {name: interpreter.versions[name] for name in names if name in interpreter.versions}
    unknown = sorted(versions.keys() - public_packages(interpreter) - {"jax", "jaxlib"})
    return {
        "python": interpreter.python,
        "packages": versions,
        "not_known_to_be_public": unknown,
        "variables": dict(variables),
    }
