"""Gives a side the target's compiler: its environment's own, or one that uv installs in a folder beside it."""

import platform
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from reducer.probe.target.messages import Target
from reducer.progress import Progress
from reducer.targets.limits import NoCompiler
from reducer.trials import releases
from reducer.trials.environment import Interpreter, Side, inspect
from reducer.trials.indexes import with_nightlies
from reducer.trials.releases import CannotInstall
from reducer.trials.requirements import ACCELERATOR_PACKAGES, distributions

# Earlier ones compile without a device too, but do not give out the optimised module.
OLDEST_RELEASE = Version("0.8.2")
PROCESSORS = {"cuda": ("x86_64", "aarch64"), "tpu": ("x86_64",)}
PLUGINS = {"cuda": ("jax-cuda12-plugin", "jax-cuda13-plugin"), "tpu": ("libtpu", "libtpu-nightly")}
# It has ptxas and libdevice, which is all of CUDA that compiling needs.
ASSEMBLER = "nvidia-cuda-nvcc-cu12"


def without_accelerators(base: Interpreter) -> Interpreter:
    """So that another release is built without CUDA's libraries, which are five times the size of the rest."""
    kept = {name: version for name, version in base.versions.items() if not name.startswith(ACCELERATOR_PACKAGES)}
    return replace(base, versions=kept)


def equipped(side: Side, target: Target, progress: Progress, nightly: str = "") -> Side:
    """`nightly` is the index that has the side's build of jax, if the usual one does not."""
    interpreter = inspect(side.python)
    check_support(target, interpreter.versions["jax"])
    if any(plugin in interpreter.versions for plugin in PLUGINS[target.platform]):
        return replace(side, target=replace(target, packages=""))
    wanted = _packages(target, interpreter)
    python = interpreter.python.rpartition(".")[0]
    home = releases.cache_folder().with_name("compilers") / f"{wanted[0].replace('==', '-')}-python{python}"
    # By this name, the probe knows what is in it for a library's.
    packages = home / "site-packages"
    home.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{home}.lock", "w") as lock:
        releases.wait_for(lock)
        if not (home / "ready").exists():
            progress.stage(f"installing {' '.join(wanted)}")
            _install(wanted, interpreter, packages, nightly)
            (home / "ready").touch()
    return replace(side, target=replace(target, packages=str(packages)))


def check_support(target: Target, release: str) -> None:
    processors = PROCESSORS[target.platform]
    if sys.platform != "linux" or platform.machine() not in processors:
        raise NoCompiler(
            f"The compiler for {target.name} exists only for Linux on {' or '.join(processors)}, and this is "
            f"{platform.system()} on {platform.machine()}. Use a Linux container, WSL or a CI runner."
        )
    if Version(release) < OLDEST_RELEASE:
        raise NoCompiler(
            f"--target works with jax {OLDEST_RELEASE} and newer, and this is {release}. "
            "Name a newer release, or give an environment that has one with --python."
        )


def _packages(target: Target, interpreter: Interpreter) -> list[str]:
    if target.platform == "cuda":
        return [f"{PLUGINS['cuda'][0]}=={interpreter.versions['jaxlib']}", ASSEMBLER]
    # libtpu has numbers of its own, and each release of jax names the one that it needs.
    needs = distributions(tuple(interpreter.paths))["jax"].requires or ()
    return [line.partition(";")[0].strip() for line in needs if line.startswith("libtpu")][:1] or ["libtpu"]


def _install(wanted: list[str], interpreter: Interpreter, folder: Path, nightly: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    options = ("--python", interpreter.path, "--target", str(folder), *(with_nightlies(nightly) if nightly else ()))
    try:
        releases.run_uv(interpreter.path, "pip", "install", *options, *wanted)
    except CannotInstall as problem:
        raise NoCompiler(
            f"Cannot install {wanted[0]}, the target's compiler for jax {interpreter.versions['jax']}:\n{problem}\n"
            f"Choose a release from {OLDEST_RELEASE} on that has it, with --b jax==VERSION, "
            "or install it in your environment."
        ) from None
