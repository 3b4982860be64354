"""Gathers the result of a trial that has ended or been stopped."""

from __future__ import annotations

import os
import sys
import traceback
from typing import TYPE_CHECKING, Any

from . import compiled, memory, variables
from .ownership import is_users
from .quiet import Quiet
from .recorder import PHASES

if TYPE_CHECKING:
    from .trial import Trial

METRICS = (*PHASES, "compile_time", "run_time", "wall_time", "compiles", "peak_memory")
FORKS = "The program does JAX work in child processes, which is not measured. Call that code in the main process."


def collect(trial: Trial, failed: bool, ended: bool) -> dict[str, Any]:
    job, recorder = trial.job, trial.recorder
    quiet = Quiet(recorder)
    metrics = {metric: quiet.total(metric) for metric in METRICS}
    metrics.update(idle_memory=trial.idle_memory if recorder.is_on_cpu else 0, executions=recorder.executions)
    metrics["collective_bytes"] = recorder.figure("collective_bytes")
    share_kept = metrics["wall_time"] / elapsed if (elapsed := recorder.figure("wall_time")) > 0 else 1.0
    metrics["share_waiting"] = 1 - share_kept
    result: dict[str, Any] = {
        **about_the_run(trial),
        "metrics": metrics,
        "computations": recorder.costliest(quiet.of),
        "functions": _functions(trial, quiet) if job["original"] else [],
        "python": trial.sampler.report(share_kept) if trial.sampler else [],
        "calls": dict(trial.timer.results),
        "installed": _installed() if job["fresh"] else {},
        "ends_with": trial.ends_with,
        "failed_a_check": trial.failed_a_check,
        "observations": trial.observer.report() if trial.observer else None,
    }
    if trial.growth:
        metrics.update(trial.growth.metrics())
        result["computations"] += trial.growth.as_computations()
    for (file, line), number in list(trial.called.items()):
        result.setdefault("called", {}).setdefault(file, []).append((line, number))
    ranked = recorder.ranked(job["focus"])
    culprit = next((record for record in ranked if record.name == job["culprit"]), ranked[0] if ranked else None)
    if failed:
        return result
    if recorder.watcher:
        result |= recorder.watcher.report()
    if culprit and job["hlo"]:
        result.update(stablehlo=culprit.text, optimized_hlo=compiled.optimized_hlo(culprit.executable))
    if trial.outcome:
        result |= trial.outcome.report(vars(trial.module))
    if recorder.capture:
        result["lifted"] = recorder.capture.report(job["calls"])
    for name, (function, source) in () if job["plain"] else job["custom_metrics"].items():
        try:
            namespace: dict[str, Any] = {}
            exec(compile("from __future__ import annotations\n" + source, f"<metric {name}>", "exec"), namespace)
            metrics[name] = float(namespace[function](list(recorder.last_outputs), vars(trial.module)))
        except Exception:
            result["metric_error"] = f"its metric {name!r} raised:\n{traceback.format_exc()}"
    if (job["focus"] == "peak_memory" and ended or trial.growth) and recorder.device and not recorder.stand_in:
        metrics["cached_memory"] = memory.held_by_caches(recorder.device)
    return result


def about_the_run(trial: Trial) -> dict[str, Any]:
    """What it ran on, and what it took from outside."""
    device, stand_in, modules = trial.recorder.device, trial.recorder.stand_in, _local_modules(trial)
    reads = [path for path in list(trial.reads) if is_users(path) and os.path.isfile(path)]
    # Code that is loaded by its path cannot be written into a candidate, so it counts as data.
    loaded = {path for paths in list(trial.loaded.values()) for path in paths if os.path.isfile(path)}
    reads += loaded - set(modules.values())
    fell_back, forks_worked = trial.recorder.fallback.warning(), trial.recorder.forks.did_work
    return {
        "platform": getattr(device, "platform", ""),
        "device": getattr(device, "device_kind", ""),
        "devices": len(device.client.local_devices()) if device else 0,
        "runtime": device.client.platform_version if device and device.platform != "cpu" and not stand_in else "",
        **({"target": stand_in.compiler.target.name, "stood_in": stand_in.report()} if stand_in else {}),
        "warnings": list(filter(None, [*trial.recorder.warnings, fell_back, forks_worked and FORKS])),
        "fell_back": fell_back,
        "has_working_forks": forks_worked,
        "unmeasured": trial.recorder.unmeasured,
        "reads": sorted(path for path in reads if not path.startswith(tuple(trial.job["own_folders"]))),
        "variables": sorted(trial.variables.read),
        "asked_variables": sorted(trial.variables.asked),
        "counts_memory": trial.recorder.is_on_cpu or bool(memory.device_statistics(device)),
        "device_variables": variables.of_devices(os.environ),
        "refused": trial.refused,
        "modules": modules,
    }


def _functions(trial: Trial, quiet: Quiet) -> list[dict[str, Any]]:
    """The figures of every computation, however cheap. Its file is named alike in any checkout of the program."""
    root = trial.job["root"]

    def relative(path: str) -> str:
        return path and os.path.relpath(os.path.abspath(path).removeprefix(root), trial.job["cwd"].removeprefix(root))

    return [
        {
            "name": record.name,
            "defined_in": relative(record.defined_in(is_users)),
            "distinction": record.distinction(is_users),
            "eager": record.eager,
            "called_at": record.stack[-1] if record.stack else ("", 0),
            "runs": record.runs,
            **{metric: quiet.of(record, metric) for metric in METRICS if metric != "wall_time"},
        }
        for record in list(trial.recorder.records.values())
    ]


def _local_modules(trial: Trial) -> dict[str, str]:
    """Those that were imported from their files. See `program/modules.py` for several of one name."""
    return {
        f"{name}__again{number}" if number else name: path
        for name, paths in list(trial.loaded.items())
        if name in sys.modules and all(_is_named_after(name, path) for path in paths)
        for number, path in enumerate(paths)
    }


def _installed() -> dict[str, str]:
    """For each package that is not the user's or Python's, the first module of it that has a file."""
    found: dict[str, tuple[str, str]] = {}
    for name, module in sorted(dict(sys.modules).items()):
        file, top = getattr(module, "__dict__", {}).get("__file__"), name.partition(".")[0]
        if isinstance(file, str) and not is_users(file) and top not in sys.stdlib_module_names and top != __package__:
            found.setdefault(top, (name, file))
    return dict(found.values())


def _is_named_after(name: str, path: str) -> bool:
    return path.removesuffix(".py").removesuffix(f"{os.sep}__init__").endswith(os.sep + name.rpartition(".")[2])
