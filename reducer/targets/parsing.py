"""Reads what follows `--target`."""

import re
from pathlib import Path

from reducer.errors import ReduceError
from reducer.probe.target.messages import Target
from reducer.targets.gpus import GPUS

TPU = re.compile(r"(v\d+[a-z]*|tpu\d+[a-z]*):[1-9]\d*(x[1-9]\d*){1,2}")
COUNTED = re.compile(r"(.+):(\d+)", re.DOTALL)
# As in the usual server. More GPUs are taken to be in several.
GPUS_OF_A_HOST = 8
MOST_GPUS = 1024
# A file's own name may be private, and the target's name is written in the report.
FROM_A_FILE = "FILE"
FORMS = (
    f"Give one of {', '.join(GPUS)}; a file from `reduce doctor --save-target`; either with a count, as in h100:8; "
    "or a TPU slice, as in v5e:2x2."
)


def parse_target(text: str) -> Target:
    if TPU.fullmatch(text):
        return Target(text, "tpu", text)
    name, count = (counted[1], int(counted[2])) if (counted := COUNTED.fullmatch(text)) else (text, 1)
    hosts, rest = divmod(count, GPUS_OF_A_HOST)
    if not 0 < count <= MOST_GPUS or hosts and rest:
        raise ReduceError(
            f"--target {text}: give from 1 to {GPUS_OF_A_HOST} GPUs, or a multiple of {GPUS_OF_A_HOST} "
            f"up to {MOST_GPUS}."
        )
    topology, suffix = f"1x{max(1, hosts)}x{min(count, GPUS_OF_A_HOST)}", f":{count}" if count > 1 else ""
    if gpu := GPUS.get(name.lower()):
        return Target(name.lower() + suffix, "cuda", topology, gpu.description)
    return Target(FROM_A_FILE + suffix, "cuda", topology, _description_in(Path(name)))


def _description_in(file: Path) -> str:
    if not file.is_file():
        raise ReduceError(f"There is no target called {file}, and no such file. {FORMS}")
    text = file.read_text(encoding="utf-8-sig", errors="replace")
    if "gpu_device_info" not in text:
        raise ReduceError(f"{file} does not describe a GPU. Write it with `reduce doctor --save-target`, on the GPU.")
    if "cuda_compute_capability" not in text:
        raise ReduceError(f"{file} describes a GPU that is not NVIDIA's. Only those, and TPUs, can be targets.")
    return text
