"""A flag of XLA's may turn off the part of it that is slow."""

from collections.abc import Iterator

from reducer.program.place import PROGRAM_FILE
from reducer.remedies.case import Case, Patch

# docs/reports.md says what each does.
NO_FOLDING = "--xla_disable_hlo_passes=constant_folding"
NO_OPTIMISING, NO_AUTOTUNING = "--xla_backend_optimization_level=0", "--xla_gpu_autotune_level=0"
FOR_COMPILING = (NO_FOLDING, NO_OPTIMISING)
BY_PLATFORM = {
    "cpu": ("--xla_cpu_use_thunk_runtime=false", "--xla_cpu_use_fusion_emitters=false"),
    "gpu": ("--xla_gpu_enable_command_buffer=", NO_AUTOTUNING),
}
# They may explain a slow compile, but are no fix: they move its time to the run.
ONLY_MOVE_THE_COST = (NO_OPTIMISING, NO_AUTOTUNING)
SETTING = """\
import importlib.metadata
import os

if importlib.metadata.version("jaxlib") == "{jaxlib}":  # another release may not know the flag, and would abort
    os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " {flag}"
"""


def set_xla_flag(case: Case) -> Iterator[Patch]:
    file = case.files.get(PROGRAM_FILE)
    is_xlas = case.focus in ("compile_time", "xla_time", "run_time", "peak_memory") and not case.recompiled_for
    if file is None or not case.jaxlib or not is_xlas:
        return
    folding = [NO_FOLDING] if case.culprit.constant_bytes else []
    for flag in (*folding, *BY_PLATFORM.get(case.measurement.platform, ())):
        if flag not in ONLY_MOVE_THE_COST:
            setting = file.at_the_top(SETTING.format(jaxlib=case.jaxlib, flag=flag))
            yield Patch(f"set `XLA_FLAGS={flag}`", file, [setting], xla_flag=flag)


def is_unheeded(flag: str, stderr: str) -> bool:
    """XLA stops at a flag that it does not know, and warns of one that it no longer heeds."""
    return flag.removeprefix("--").partition("=")[0] in stderr
