"""Builds environments with other releases of jax, with uv, in a cache of the tool's own."""

import contextlib
import fcntl
import hashlib
import itertools
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, Any

import uv
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from reducer import deadline
from reducer.errors import ReduceError
from reducer.progress import Progress
from reducer.trials import indexes, requirements
from reducer.trials.environment import Interpreter, base_variables, default_python, inspect
from reducer.trials.requirements import ACCELERATOR_PACKAGES, Plan

PYTHONS = ("3.13", "3.12", "3.11", "3.10", "3.14")
LOCK_POLL_SECONDS = 0.2
PIN = re.compile(r"^([\w.-]+)==(\S+)", re.MULTILINE)
WHAT_TO_DO = "Choose another release, or build the environment yourself and give the path of its interpreter."


class CannotInstall(ReduceError):
    pass


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jax-reduce", "environments")


def build(base: Interpreter, pins: list[str], imported: Collection[str], progress: Progress, nightly: str = "") -> str:
    """The interpreter of an environment that differs from the base as little as the pins allow.

    `nightly` is the index that has the pinned builds, if the usual one does not.
    """
    plan, preferred = requirements.plan(base, pins, imported), requirements.preferences(base)
    sources = indexes.with_nightlies(nightly) if nightly else ()
    home = cache_folder() / hashlib.sha256(repr((plan, preferred, base.python, *sources)).encode()).hexdigest()[:16]
    home.parent.mkdir(parents=True, exist_ok=True)
    with open(home.with_suffix(".lock"), "w") as lock:
        wait_for(lock)
        if not (home / "ready").exists():
            progress.stage(f"installing {' '.join(pins)}")
            _install(home, plan, preferred + requirements.companions(plan.release), base, sources)
            (home / "ready").touch()
    built = inspect(str(home / "bin" / "python"))
    changes = [f"{name} {version}" for name, version in built.versions.items() if base.versions.get(name) != version]
    changes += [f"Python {built.python}"] * (built.python != base.python)
    borrowed = f" Linked from your environment, unchanged: {', '.join(plan.borrowed)}." * bool(plan.borrowed)
    progress.note(f"With {' '.join(pins)}, these differ from yours: {', '.join(sorted(changes)) or 'none'}.{borrowed}")
    return built.path


def wait_for(lock: IO[str]) -> None:
    """Another command may be building the same environment."""
    while True:
        try:
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            deadline.check()
            time.sleep(LOCK_POLL_SECONDS)


def _run(command: list[str], **options: Any) -> subprocess.CompletedProcess[str]:
    """Until the deadline. An environment that is left half built is not marked ready, and is built again."""
    left = deadline.seconds_left()
    try:
        return subprocess.run(
            command, capture_output=True, text=True, timeout=left if left < math.inf else None, **options
        )
    except subprocess.TimeoutExpired:
        raise deadline.OutOfTime from None


def _install(home: Path, plan: Plan, preferred: str, base: Interpreter, sources: tuple[str, ...]) -> None:
    own = base.python.rpartition(".")[0]
    problems = []
    old_libtpu = requirements.OLD_LIBTPU if "tpu" in plan.extras and Version(plan.release) < Version("0.5") else ()
    options = (*sources, *old_libtpu)
    for version, extra in itertools.product(dict.fromkeys((own, *PYTHONS)), plan.extras or [""]):
        try:
            resolved = _resolve(plan.requirements(extra), version, preferred, base.path, *options)
            _check_pins(plan.requirements(), resolved)
            # uv only warns of an extra that a release lacks, and the side would run on the CPU.
            if extra and not any(line.startswith(ACCELERATOR_PACKAGES) for line in resolved.splitlines()):
                raise CannotInstall(f"jax {plan.release} has no plugin for this accelerator.")
            interpreter = base.path if version == own else _locate(version)
            run_uv(base.path, "venv", "--clear", "--python", interpreter, str(home))
            python = str(home / "bin" / "python")
            run_uv(base.path, "pip", "install", "--no-deps", "--python", python, "-r", "-", *options, stdin=resolved)
        except CannotInstall as problem:
            problems.append(str(problem))
            continue
        (site,) = home.glob("lib/*/site-packages")
        for path in (path for paths in plan.borrowed.values() for path in paths):
            _link(path, site)
        # This also writes the bytecode, which trials may not. Without it, each would compile all of jax again.
        imported = _run([python, "-I", "-c", "import jax.numpy, numpy.random"], env=base_variables())
        if not imported.returncode:
            return
        shutil.rmtree(home, ignore_errors=True)
        why = imported.stderr.strip().rpartition("\n")[2] or f"exit status {imported.returncode}"
        raise CannotInstall(f"jax {plan.release} was installed, but cannot be imported: {why}\n{WHAT_TO_DO}")
    shutil.rmtree(home, ignore_errors=True)
    raise CannotInstall(
        f"Cannot install {' '.join(plan.requirements())} on any Python from 3.10 on. On Python {own}:\n{problems[0]}\n"
        + WHAT_TO_DO
    )


def _check_pins(wanted: list[str], resolved: str) -> None:
    """A project's `override-dependencies` replace a pin without a word, and both sides would have one release."""
    got = dict(PIN.findall(resolved))
    for name, version in PIN.findall("\n".join(wanted)):
        if name in got and got[name] not in SpecifierSet(f"=={version}", prereleases=True):
            raise CannotInstall(f"uv's settings make it {name} {got[name]}. Set UV_NO_CONFIG=1 to do without them.")


def _link(path: Path, folder: Path) -> None:
    """What is installed there stays. A namespace package is shared."""
    link = folder / path.name
    if not os.path.lexists(link):
        link.symlink_to(path)
    elif link.is_dir() and not link.is_symlink() and path.suffix == "" and not (link / "__init__.py").exists():
        for child in path.iterdir():
            _link(child, link)


def _resolve(wanted: list[str], python: str, preferred: str, base: str, *options: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        # uv keeps the versions of an existing output file wherever they fit.
        output = Path(folder, "requirements.txt")
        output.write_text(preferred)
        words = ("--python-version", python, "--only-binary", "jaxlib", "--no-header", "--no-annotate", *options)
        # Given an interpreter, uv does not search the machine for one of that version.
        command = ("pip", "compile", "-", "-o", str(output), "--python", sys.executable, *words)
        run_uv(base, *command, stdin="\n".join(wanted))
        return output.read_text()


def _locate(version: str) -> str:
    """uv stumbles over pyenv's inactive shims, so pyenv's own folders come first."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    return str(max(pyenv.glob(f"versions/{version}.*/bin/python"), default=version))


def run_uv(base: str, *words: str, stdin: str = "") -> None:
    """With the package index of the interpreter `base`, and uv's settings for the working directory."""
    command, variables = [uv.find_uv_bin(), "--quiet", *words], os.environ | indexes.index_variables(base)
    done = _run(command, input=stdin, env=variables)
    if done.returncode:
        raise CannotInstall(done.stderr.strip())


def releases(newest: str = "", package: str = "jax") -> Iterator[str]:
    """The releases that the package index has, from `newest` down."""
    later = ""
    for version in _listed(package, newest):
        if later:
            yield from reversed(list(_yanked_between(package, version, later)))
        yield (later := version)


def nightlies(index: str, newest: str = "", package: str = "jax") -> Iterator[str]:
    """The builds that the index has, from `newest` down."""
    return _listed(package, newest, *indexes.only_nightlies(index))


def _listed(package: str, newest: str, *options: str) -> Iterator[str]:
    """uv cannot list versions, but it knows the user's indexes and credentials. So it is asked for one at a time."""
    version = _highest(f"{package}<={Version(newest).public}" if newest else package, *options)
    with contextlib.suppress(CannotInstall):  # there is no earlier one
        while True:
            yield version
            # Not `<`, which would leave out the nightly builds that led up to that version.
            version = _highest("{0}<={1},!={1}".format(package, Version(version).public), *options)


def _yanked_between(package: str, earlier: str, later: str) -> Iterator[str]:
    """A yanked release is found only by its exact number, so the numbers that follow a listed one are tried."""
    *series, last = Version(earlier).release
    with contextlib.suppress(CannotInstall):
        while Version(version := ".".join(map(str, [*series, last := last + 1]))) < Version(later):
            yield _highest(f"{package}=={version}")


def _highest(requirement: str, *options: str) -> str:
    resolved = _resolve([requirement], max(PYTHONS, key=Version), "", default_python(), "--no-deps", *options)
    return PIN.findall(resolved)[0][1]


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
