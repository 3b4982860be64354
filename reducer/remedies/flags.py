"""A flag of XLA's may turn off the part of it that is slow."""

from collections.abc import Iterator

from reducer.program.place import PROGRAM_FILE
from reducer.remedies.case import Case, Patch

# docs/reports.md says what each does.
FOR_COMPILING = ("--xla_disable_hlo_passes=constant_folding", "--xla_backend_optimization_level=0")
BY_PLATFORM = {
    "cpu": ("--xla_cpu_use_thunk_runtime=false", "--xla_cpu_use_fusion_emitters=false"),
    "gpu": ("--xla_gpu_enable_command_buffer=", "--xla_gpu_autotune_level=0"),
}


def set_xla_flag(case: Case) -> Iterator[Patch]:
    """Turning optimisation off is no fix: it would only move the time to the run."""
    file = case.files.get(PROGRAM_FILE)
    if file is None or case.recompiled_for or case.focus not in ("compile_time", "xla_time", "run_time", "peak_memory"):
        return
    folding = FOR_COMPILING[:1] if case.culprit.constant_bytes else ()
    for flag in (*folding, *BY_PLATFORM.get(case.measurement.platform, ())):
        setting = f'os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " {flag}"'
        yield Patch(f"set `XLA_FLAGS={flag}`", file, [file.at_the_top(f"import os\n\n{setting}\n")])
