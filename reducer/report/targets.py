"""What a report must say of a repro that was compiled for a target, and never run on it."""

import shlex
from collections.abc import Collection
from typing import Any

from reducer.targets.parsing import FROM_A_FILE, TPU

UNSEEN_ON_A_GPU = (
    "That cannot show run time, autotuning, what cuDNN and cuBLAS add, or the allocator's overhead. "
    "Compile times are those of this machine's CPU."
)
UNSEEN_ON_A_TPU = "That cannot show run time, and `reduce` has not been tested with a real libtpu."


def caveat(summary: dict[str, Any]) -> str:
    environment = summary["environment"]
    if "target" not in environment:
        return ""
    unseen = UNSEEN_ON_A_TPU if TPU.fullmatch(environment["target"]) else UNSEEN_ON_A_GPU
    return f"This was compiled for {environment['devices']} x {environment['device']}, and not run on it. {unseen}"


def extra_of_jax(target: str) -> str:
    return "tpu" if TPU.fullmatch(target) else "cuda12"


def how_to_measure(summary: dict[str, Any], files: Collection[str]) -> tuple[str, str]:
    """A sentence, and the commands that it leads to. `files` are those that the sides run."""
    target, sides = summary["environment"]["target"], summary["environment"]["sides"]
    if len(files) > 1:  # `check` takes one file, so each is measured alone
        commands = [_check(file, target, summary["metric"], {"b": sides["b"]}) for file in files]
    else:
        commands = [_check(file, target, summary["oracle"], sides) for file in files]
    where = f", where {FROM_A_FILE} is from `reduce doctor --save-target`" if target.startswith(FROM_A_FILE) else ""
    return f"To measure it again with no accelerator{where}:", "\n".join(commands)


def _check(file: str, target: str, oracle: str, sides: dict[str, Any]) -> str:
    words = ["reduce", "check", file, "--target", target, "--oracle", oracle]
    for name, side in sides.items():
        specs = [f"jax=={side['packages']['jax']}", *map("=".join, side["variables"].items())]
        words += [word for spec in specs for word in (f"--{name}", spec)]
    return shlex.join(words)
