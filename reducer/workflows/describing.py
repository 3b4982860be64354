"""`reduce doctor --save-target`: writes the description of this machine's GPU, for `--target` on any other."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from reducer.errors import ReduceError
from reducer.progress import Progress
from reducer.trials.trial import Job
from reducer.workflows.checking import local_runner
from reducer.workflows.options import Options
from reducer.workflows.subject import prepare
from reducer.workflows.workspace import write_atomically

DESCRIBE = """\
import jax
from jax._src.lib import xla_client

if jax.default_backend() != "gpu":
    raise SystemExit(f"jax runs on the {jax.default_backend().upper()} here")
print(xla_client.get_topology_for_devices(jax.devices()).target_config)
"""


def save_target(options: Options, file: Path, progress: Progress) -> None:
    if file.exists() and "gpu_device_info" not in file.read_text(errors="replace"):
        raise ReduceError(f"{file} exists, and is not a target's file. Give --save-target another name.")
    with TemporaryDirectory(prefix="reduce-") as name:
        (program := Path(name).resolve() / "describe.py").write_text(DESCRIBE)
        subject = prepare(replace(options, program=str(program), a=()), progress)
        with local_runner(replace(subject, cwd=program.parent), progress) as runner:
            trial = runner.run(Job(DESCRIBE, fresh=True))
    if trial.error:
        raise ReduceError(
            f"No GPU could be described: {trial.error.splitlines()[-1]}. "
            "Run this on the machine with the GPU, in an environment with jax's CUDA plugin."
        )
    write_atomically(file, trial.measurement.stdout)
