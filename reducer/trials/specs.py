"""Reads what follows `--a` and `--b`."""

import io
import os
import re
import shlex
import subprocess
import tarfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from reducer.errors import ReduceError
from reducer.trials.environment import Side, find_python

REQUIREMENT = re.compile(r"[A-Za-z][\w.-]*==[\w.+!]+")
VARIABLE = re.compile(r"([A-Za-z_]\w*)=(?!=)(.*)", re.DOTALL)
FORMS = "jax==0.4.31, the path of an interpreter, NAME=VALUE, 'args:--impl old' or git:REF"


def parse_side(specs: Sequence[str], base: str, build: Callable[[str, list[str]], str]) -> Side:
    """`build` makes an environment like an interpreter's with some versions changed, and returns its interpreter."""
    side, pins = Side(base), []
    for spec in specs:
        if spec.startswith("args:"):
            try:
                side = replace(side, args=tuple(shlex.split(spec.removeprefix("args:"))))
            except ValueError as error:
                raise ReduceError(f"Cannot split {spec!r} into arguments: {error}.") from None
        elif spec.startswith("git:"):
            side = replace(side, git_ref=spec.removeprefix("git:") or "HEAD")
        elif REQUIREMENT.fullmatch(spec):
            pins.append(spec)
        elif variable := VARIABLE.fullmatch(spec):
            if variable[1] == "jax":
                raise ReduceError(f"{spec!r} would set a variable called jax. For a release, write jax=={variable[2]}.")
            side = replace(side, variables={**side.variables, variable[1]: variable[2]})
        elif os.sep in spec or spec.startswith("python"):
            side = replace(side, python=find_python(spec))
        else:
            raise ReduceError(f"Cannot read the side {spec!r}. Write {FORMS}.")
    return replace(side, python=build(side.python, pins)) if pins else side


def export_commit(ref: str, inside: Path, target: Path) -> Path:
    """Writes the files of a commit into `target`. Returns the root of the repository that `inside` belongs to."""

    def git(*words: str, folder: Path = inside) -> bytes:
        try:
            return subprocess.run(["git", *words], cwd=folder, capture_output=True, check=True).stdout
        except (OSError, subprocess.CalledProcessError) as error:
            reason = (getattr(error, "stderr", None) or str(error).encode()).decode(errors="replace").strip()
            raise ReduceError(
                f"Cannot read git:{ref}: {reason}\nName a commit of the program's repository; in CI, fetch it first."
            ) from None

    root = Path(os.fsdecode(git("rev-parse", "--show-toplevel")).strip())
    commit = git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").decode().strip()
    with tarfile.open(fileobj=io.BytesIO(git("archive", commit, folder=root))) as archive:
        archive.extraction_filter = getattr(tarfile, "tar_filter", None)
        archive.extractall(target)
    return root
