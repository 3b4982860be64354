"""Builds environments with other releases of jax, with uv, in a cache of the tool's own."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

import uv
from packaging.version import Version

from reducer.errors import ReduceError
from reducer.progress import Progress
from reducer.trials.environment import Interpreter

PYTHONS = ("3.13", "3.12", "3.11", "3.10", "3.14")
ACCELERATOR_EXTRAS = {
    "jax-cuda12-plugin": "cuda12",
    "jax-cuda13-plugin": "cuda13",
    "libtpu": "tpu",
    "jax-rocm7-plugin": "rocm7-local",
}


class CannotInstall(ReduceError):
    pass


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jax-reduce", "environments")


def requirements_for(base: Interpreter, pins: list[str], imported: Collection[str]) -> list[str]:
    """The pins, and without a version whatever else the program imports."""
    wanted = {pin.partition("==")[0].lower(): pin for pin in pins}
    release = wanted.get("jax", f"jax=={base.versions['jax']}").partition("==")[2]
    extras = ",".join(extra for plugin, extra in ACCELERATOR_EXTRAS.items() if plugin in base.versions)
    wanted["jax"] = f"jax[{extras}]=={release}" if extras else f"jax=={release}"
    wanted.setdefault("jaxlib", f"jaxlib<={release}")
    others = {name.lower() for module in imported for name in base.providers.get(module, ())}
    return sorted([*wanted.values(), *(others - wanted.keys())])


def build(base: Interpreter, pins: list[str], imported: Collection[str], progress: Progress) -> str:
    """The interpreter of an environment that differs from the base as little as the pins allow."""
    requirements = requirements_for(base, pins, imported)
    preferred = "".join(
        f"{name}=={version}\n" for name, version in sorted(base.versions.items()) if not name.startswith("jax")
    )
    home = cache_folder() / hashlib.sha256(repr((requirements, preferred, base.python)).encode()).hexdigest()[:16]
    home.parent.mkdir(parents=True, exist_ok=True)
    with open(home.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / "ready").exists():
            progress.stage(f"installing {' '.join(pins)}")
            _install(home, requirements, preferred, base)
            (home / "ready").touch()
    return str(home / "bin" / "python")


def _install(home: Path, requirements: list[str], preferred: str, base: Interpreter) -> None:
    own = base.python.rpartition(".")[0]
    problems = []
    for version in dict.fromkeys((own, *PYTHONS)):
        try:
            resolved = _resolve(requirements, version, preferred)
            _uv("venv", "--clear", "--python", base.path if version == own else _locate(version), str(home))
            _uv("pip", "install", "--python", str(home / "bin" / "python"), "-r", "-", stdin=resolved)
        except CannotInstall as problem:
            problems.append(str(problem))
            continue
        # Trials may not write bytecode, and without it each would compile all of jax again.
        subprocess.run(
            [home / "bin" / "python", "-c", "import jax.numpy, numpy.random"],
            capture_output=True,
            env=_writing_bytecode(),
        )
        return
    shutil.rmtree(home, ignore_errors=True)
    raise CannotInstall(
        f"Cannot install {' '.join(requirements)} on any Python from 3.10 on. On Python {own}:\n{problems[0]}\n"
        "Choose another release, or build the environment yourself and give the path of its interpreter."
    )


def _writing_bytecode() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def _resolve(requirements: list[str], python: str, preferred: str = "", *options: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        # uv keeps the versions of an existing output file wherever they fit.
        output = Path(folder, "requirements.txt")
        output.write_text(preferred)
        words = ("--python-version", python, "--only-binary", "jaxlib", "--no-header", "--no-annotate", *options)
        # Given an interpreter, uv does not search the machine for one of that version.
        _uv("pip", "compile", "-", "-o", str(output), "--python", sys.executable, *words, stdin="\n".join(requirements))
        return output.read_text()


def _locate(version: str) -> str:
    """uv stumbles over pyenv's inactive shims, so pyenv's own folders come first."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    return str(max(pyenv.glob(f"versions/{version}.*/bin/python"), default=version))


def _uv(*words: str, stdin: str = "") -> None:
    done = subprocess.run(
        [uv.find_uv_bin(), "--quiet", *words], input=stdin, capture_output=True, text=True, cwd=tempfile.gettempdir()
    )
    if done.returncode:
        raise CannotInstall(done.stderr.strip())


def releases(newest: str = "") -> Iterator[str]:
    """The releases of jax that the package index has, from `newest` down."""
    bound = f"<={newest}" if newest else ""
    while True:
        try:
            resolved = _resolve([f"jax{bound}"], max(PYTHONS, key=Version), "", "--no-deps")
        except CannotInstall:
            if not bound.startswith("<") or bound.startswith("<="):
                raise
            return
        version = re.findall(r"jax==(\S+)", resolved)[0]
        yield version
        bound = f"<{version}"


def imported_packages(source: str, search_path: Collection[Path]) -> set[str]:
    """The top-level names that a program and its local modules import, found without running it."""
    found: set[str] = set()
    local: set[str] = set()
    sources = [source]
    while sources:
        lines = re.findall(r"^\s*(?:from\s+(\w+)\S*\s+import|import\s+([\w., ]+))", sources.pop(), re.MULTILINE)
        for name in (
            {name for package, modules in lines for name in [package, *re.findall(r"(?:^|,)\s*(\w+)", modules)]}
            - found
            - {""}
        ):
            found.add(name)
            files = [
                file
                for folder in search_path
                for file in (folder / f"{name}.py", *(folder / name).rglob("*.py"))
                if file.is_file()
            ]
            sources += [file.read_text(errors="replace") for file in files]
            local.update([name] if files else [])
    return found - local
