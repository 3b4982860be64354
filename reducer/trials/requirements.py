"""What another side's environment is made of. No name is asked of an index unless it is known to be public."""

import functools
import importlib.metadata
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from reducer.trials.environment import Interpreter

# By plugin: the extras of jax that bring one for the same hardware. Which of them a release has, only it can tell.
ACCELERATOR_EXTRAS = {
    "jax-cuda12-plugin": ("cuda12",),
    "jax-cuda13-plugin": ("cuda13", "cuda12"),
    "libtpu": ("tpu",),
    "libtpu-nightly": ("tpu",),
    "jax-rocm10-plugin": ("rocm10", "rocm7-local", "rocm7", "rocm"),
    "jax-rocm7-plugin": ("rocm7-local", "rocm7", "rocm"),
    "jax-rocm60-plugin": ("rocm", "rocm7-local", "rocm7"),
    "jax-oneapi-plugin": ("oneapi",),
}
ACCELERATOR_PACKAGES = ("jax-cuda", "jax-rocm", "jax-oneapi", "libtpu")
# Before jax 0.5, libtpu is only here.
OLD_LIBTPU = ("--find-links", "https://storage.googleapis.com/jax-releases/libtpu_releases.html")
# An installed package does not say which index it came from. These are public, and their releases follow jax's.
WELL_KNOWN = frozenset(
    """
    jax jaxlib numpy scipy ml-dtypes opt-einsum flax optax chex equinox diffrax lineax optimistix jaxtyping jaxopt
    dm-haiku rlax distrax jraph jmp orbax-checkpoint numpyro blackjax keras einops treescope penzai ott-jax brax
    mujoco mujoco-mjx jax-md e3nn-jax tensorflow-probability tensorstore grain clu absl-py ml-collections etils
    pandas matplotlib scikit-learn pillow h5py pyyaml pydantic omegaconf hydra-core tqdm pytest dm-tree
    click typer rich transformers gymnax dynamax jax-dataclasses
    """.split()
)


class Plan(NamedTuple):
    asked: list[str]
    """Of the index, but for jax itself."""
    borrowed: dict[str, list[Path]]
    """Packages that are linked from the user's environment as they are, with their top-level files."""
    release: str
    extras: tuple[str, ...]
    """To try in turn. Empty without an accelerator."""

    def requirements(self, extra: str = "") -> list[str]:
        return sorted([*self.asked, f"jax[{extra}]=={self.release}" if extra else f"jax=={self.release}"])


def plan(base: Interpreter, pins: list[str], imported: Collection[str]) -> Plan:
    """The pins, and without a version whatever else the program imports."""
    wanted: dict[str, str] = {canonicalize_name(pin.partition("==")[0]): pin for pin in pins}
    release = wanted.get("jax", f"jax=={base.versions['jax']}").partition("==")[2]
    wanted.setdefault("jaxlib", f"jaxlib<={release}")
    installed = distributions(tuple(base.paths))
    names: list[str] = [
        canonicalize_name(name) for module in sorted(imported) for name in base.providers.get(module, ())
    ]
    borrowed: dict[str, list[Path]] = {}
    for name in names:
        if name in (*wanted, *borrowed, "jax") or name.startswith(ACCELERATOR_PACKAGES):
            continue
        if name in WELL_KNOWN and not (name in installed and is_direct(installed[name])):
            wanted[name] = name
        elif name in installed:
            tops = {file.parts[0] for file in installed[name].files or ()} - {"..", "__pycache__"}
            borrowed[name] = [Path(str(installed[name].locate_file(top))) for top in sorted(tops)]
            names += (needed for needed in _needs(installed[name]) if needed in installed)
    extras = next((extras for plugin, extras in ACCELERATOR_EXTRAS.items() if plugin in base.versions), ())
    return Plan([pin for name, pin in wanted.items() if name != "jax"], borrowed, release, extras)


@functools.cache
def distributions(paths: tuple[str, ...]) -> dict[str, importlib.metadata.Distribution]:
    found = reversed(list(importlib.metadata.distributions(path=list(paths))))
    return {canonicalize_name(each.metadata["Name"] or ""): each for each in found}


def public_packages(interpreter: Interpreter) -> set[str]:
    """Of those that are installed: the well-known ones, and all that they need."""
    return set(_public_among(tuple(interpreter.paths)))


@functools.cache
def _public_among(paths: tuple[str, ...]) -> set[str]:
    installed, public = distributions(paths), set[str]()
    names = [name for name in installed if name in WELL_KNOWN or name.startswith(ACCELERATOR_PACKAGES)]
    for name in names:
        if name in installed and name not in public and not is_direct(installed[name]):
            public.add(name)
            names += _needs(installed[name])
    return public


def used_by(interpreter: Interpreter, modules: Collection[str]) -> set[str]:
    """The installed packages that have these modules, and all that they need."""
    installed, used = distributions(tuple(interpreter.paths)), set[str]()
    names: list[str] = [canonicalize_name(name) for module in modules for name in interpreter.providers.get(module, ())]
    for name in names:
        if name in installed and name not in used:
            used.add(name)
            names += _needs(installed[name])
    return used


def is_direct(distribution: importlib.metadata.Distribution) -> bool:
    """Installed from git, a folder or a file: a private package, or a private fork of a public one."""
    return distribution.read_text("direct_url.json") is not None


def _needs(distribution: importlib.metadata.Distribution) -> Iterator[str]:
    for line in distribution.requires or ():
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            yield canonicalize_name(requirement.name)


def preferences(base: Interpreter) -> str:
    """The user's versions, which stay wherever they fit."""
    return "".join(
        f"{name}=={version}\n"
        for name, version in sorted(base.versions.items())
        if name not in ("jax", "jaxlib") and not name.startswith(ACCELERATOR_PACKAGES) and _is_standard(version)
    )


def companions(release: str) -> str:
    """What is published with a release of jax, and yanked with it. uv takes a yanked version only if it is named."""
    plugins = [name for name in ACCELERATOR_EXTRAS if name.endswith("-plugin")]
    names = ["jaxlib", *plugins, *(name.replace("-plugin", "-pjrt") for name in plugins)]
    return "".join(f"{name}=={release}\n" for name in names)


def _is_standard(version: str) -> bool:
    try:
        return not Version(version).local
    except InvalidVersion:
        return False
