"""Writes the output folder whole or not at all, and never over files that are not the tool's own."""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reducer.errors import ReduceError

RESULT = "result.json"


def as_bytes(summary: Mapping[str, Any]) -> bytes:
    """Without escapes, which would hide words from the leak check."""
    return (json.dumps(summary, indent=2, ensure_ascii=False) + "\n").encode(errors="backslashreplace")


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:8]


def check_replaceable(out: Path) -> None:
    """`result.json` lists the files that were written with it, so one that was added or edited since is noticed."""
    if not out.exists():
        parent = next(parent for parent in out.absolute().parents if parent.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise ReduceError(
                f"Cannot create {out}: {parent} is no folder that you can write to. Choose another with --out."
            )
        return
    if not out.is_dir() or Path.cwd().resolve().is_relative_to(out.resolve()):
        raise ReduceError(f"{out} cannot be the output folder: that is replaced whole. Name a new one with --out.")
    try:
        own = {RESULT: None, **json.loads((out / RESULT).read_text(encoding="utf-8"))["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        own = {}
    for path in sorted(out.rglob("*")):
        name = path.relative_to(out).as_posix()
        if not path.is_dir() and (name not in own or own[name] not in (None, _checksum(path.read_bytes()))):
            raise ReduceError(
                f"{out} holds {name}, which reduce did not write as it is now. "
                "Move it, or name another folder with --out."
            )


def write(out: Path, files: Mapping[str, bytes], summary: dict[str, Any]) -> dict[str, Any]:
    """Returns the summary as it was written."""
    check_replaceable(out)
    out = out.resolve()
    summary = summary | {"files": {name: _checksum(data) for name, data in files.items()}}
    new, old = (out.with_name(f".{out.name}.reduce-{age}") for age in ("new", "old"))
    for leftover in (new, old):
        shutil.rmtree(leftover, ignore_errors=True)
    try:
        for name, data in {**files, RESULT: as_bytes(summary)}.items():
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            (new / name).write_bytes(data)
        if out.exists():
            out.rename(old)
        new.rename(out)
    finally:
        shutil.rmtree(new, ignore_errors=True)
    shutil.rmtree(old, ignore_errors=True)
    return summary
