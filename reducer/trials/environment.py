"""The interpreters and variables that a side runs with."""

import functools
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from reducer import probe
from reducer.errors import ReduceError
from reducer.probe.target.messages import Target

BOOT = str(Path(probe.__file__).with_name("boot.py"))
SETTING_PREFIXES = ("JAX_", "XLA_", "LIBTPU_INIT_ARGS")
# These would hide a slowdown, or write outside the sandbox.
IGNORED_SETTINGS = ("JAX_COMPILATION_CACHE", "JAX_PERSISTENT_CACHE", "JAX_ENABLE_COMPILATION_CACHE")


@dataclass(frozen=True)
class Interpreter:
    path: str
    python: str
    versions: Mapping[str, str]
    providers: Mapping[str, list[str]]
    """The distributions behind each importable name."""
    paths: list[str]
    """Its `sys.path`."""
    editable_paths: list[str]
    checkouts: Mapping[str, str]
    """The packages that are installed from a checkout: the folder or file of each, with the root of its checkout."""
    module_file: str | None


@dataclass(frozen=True)
class Side:
    python: str
    variables: Mapping[str, str] = field(default_factory=dict)
    args: tuple[str, ...] | None = None
    git_ref: str = ""
    checkouts: tuple[str, ...] = field(default=(), repr=False)
    """How the paths of libraries begin that are installed from a checkout, and so look like the user's code."""
    target: Target | None = field(default=None, repr=False)


def default_python() -> str:
    """That of the active virtual or conda environment, else the tool's own."""
    homes = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    return next((str(path) for home in homes if (path := Path(home, "bin", "python")).exists()), sys.executable)


def find_python(name: str) -> str:
    path = Path(os.path.expanduser(name))
    found = shutil.which(path / "bin" / "python" if path.is_dir() else path)
    if not found:
        raise ReduceError(f"There is no Python interpreter at {name}. Give the path of the one that runs your program.")
    return os.path.abspath(found)  # not resolved: a virtual environment's is a link


@functools.cache
def inspect(python: str, module: str = "") -> Interpreter:
    try:
        done = subprocess.run(
            [python, BOOT, "inspect", module], capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=120
        )
        interpreter = Interpreter(python, **json.loads(done.stdout.splitlines()[-1]))
    except (OSError, IndexError, ValueError, TypeError, subprocess.TimeoutExpired):
        raise ReduceError(
            f"{python} is not a working Python 3.10 or newer. Choose another with --python PATH."
        ) from None
    if "jax" not in interpreter.versions:
        raise ReduceError(
            f"{python} has no jax. Activate the environment that runs your program, or give --python PATH."
        )
    return interpreter


def shell_settings() -> dict[str, str]:
    """The variables of the user's shell that change what JAX does."""
    return {
        name: value
        for name, value in sorted(os.environ.items())
        if name.startswith(SETTING_PREFIXES) and not name.startswith(IGNORED_SETTINGS)
    }


def base_variables() -> dict[str, str]:
    """The shell's, less the settings, which the program or the side must bring itself."""
    return {name: value for name, value in os.environ.items() if not name.startswith(SETTING_PREFIXES)}
