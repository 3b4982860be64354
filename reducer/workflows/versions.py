"""`--versions`: is the newest release still slow, and does an XLA flag cure it?"""

import contextlib
from dataclasses import replace
from typing import Any

from oracles import Sides
from reducer import deadline
from reducer.progress import Progress
from reducer.remedies.flags import is_unheeded
from reducer.search.bench import Bench
from reducer.stages.closing import Repro
from reducer.targets import compilers
from reducer.trials import environment, releases
from reducer.trials.environment import Side
from reducer.trials.local import LocalExecutor, Setup
from reducer.trials.runner import Runner
from reducer.trials.trial import Job

# The flags that are tried. docs/reports.md says what each does.
NO_FOLDING = "--xla_disable_hlo_passes=constant_folding"
NO_OPTIMISING, NO_AUTOTUNING = "--xla_backend_optimization_level=0", "--xla_gpu_autotune_level=0"
FOR_COMPILING = (NO_FOLDING, NO_OPTIMISING)
BY_PLATFORM = {
    "cpu": ("--xla_cpu_use_thunk_runtime=false", "--xla_cpu_use_fusion_emitters=false"),
    "gpu": ("--xla_gpu_enable_command_buffer=", NO_AUTOTUNING),
}
CURED_SHARE = 0.6
NO_TIME = "the budget ended before it could be tried"


def try_others(setup: Setup, bench: Bench, repro: Repro, progress: Progress) -> list[dict[str, Any]]:
    """Runs the confirmed repro once with each change to side B, for as long as the deadline allows."""
    first, side, lead = repro.confirmed.runs[0], setup.sides["b"], bench.gauge.lead

    def measured(change: str, changed: Side, flag: str = "") -> dict[str, Any]:
        progress.stage(f"trying {change}")
        job = Job(
            repro.confirmed.text,
            fresh=True,
            alone=True,
            data=repro.confirmed.data,
            calls=first.program.timed,
            hlo=bench.gauge.oracle.needs.hlo,
            time_limit=3 * first.trial.seconds + 30,
        )
        try:
            with contextlib.closing(
                Runner(LocalExecutor(replace(setup, sides={"b": changed})), None, progress)
            ) as runner:
                trial = runner.run(job)
        except deadline.OutOfTime:
            return {"change": change, "problem": NO_TIME}
        if flag and is_unheeded(flag, trial.details["stderr"] + (trial.error or "")):
            return {"change": change, "problem": "this release of XLA does not have it, or ignores it"}
        if trial.error or lead is None:
            return {
                "change": change,
                "problem": "the repro does not run with it" if trial.error else "the oracle has no figure",
            }
        if (platform := trial.measurement.platform) != first.sides.b.platform:
            where = f"it ran on the {platform.upper()}, and not on the {first.sides.b.platform.upper()}"
            return {"change": change, "problem": where}
        sides = Sides(bench.in_oracles_names(trial.measurement, first.program), first.sides.a)
        return {"change": change, "figure": lead.figure(sides), "still_slow": lead.judge(sides).holds}

    control = measured("no change", side)
    try:
        newest = f"jax=={next(releases.releases())}"
        imported = releases.imported_packages(repro.confirmed.text, ())
        like = environment.inspect(side.python)
        like = compilers.without_accelerators(like) if side.target else like
        upgraded = replace(side, python=releases.build(like, [newest], imported, progress))
        tried = [measured(newest, compilers.equipped(upgraded, side.target, progress) if side.target else upgraded)]
    except releases.CannotInstall:
        tried = [{"change": "the newest jax", "problem": "it could not be installed"}]
    except deadline.OutOfTime:
        tried = [{"change": "the newest jax", "problem": NO_TIME}]
    for flag in (*FOR_COMPILING, *BY_PLATFORM.get(first.sides.b.platform, ())):
        flags = f"{side.variables.get('XLA_FLAGS', '')} {flag}".strip()
        if "XLA_FLAGS" in repro.confirmed.text:
            tried.append({"change": f"XLA_FLAGS={flag}", "problem": "the repro sets XLA_FLAGS itself"})
        else:
            flagged = replace(side, variables={**side.variables, "XLA_FLAGS": flags})
            tried.append(measured(f"XLA_FLAGS={flag}", flagged, flag))
    for row in tried:
        # The machine may be quieter now than it was, so falling under the threshold is not enough.
        if "figure" in row and "figure" in control:
            row["still_slow"] |= row["figure"] > CURED_SHARE * control["figure"]
    return [control | {"still_slow": True}, *tried] if "figure" in control else tried
