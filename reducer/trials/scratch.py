"""The scratch copy that a trial runs in.

It has the shape of the real file system around the user's folders, so relative paths mean what they did. Small
files are copied; all else is a link, which the trial replaces by a copy when its Python code writes there.
"""

import contextlib
import os
import shutil
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

MAX_COPIED_BYTES = 4_000_000
MAX_COPIED_FILE = 1_000_000
MAX_ENTRIES = 400
# How far above its folders a program can reach with `..`.
LEVELS_ABOVE = 2


@dataclass(frozen=True)
class Mirror:
    folders: tuple[Path, ...] = ()
    copies: tuple[Path, ...] = ()
    links: tuple[Path, ...] = ()

    def build(self, root: Path) -> None:
        for folder in self.folders:
            inside(root, folder).mkdir(parents=True, exist_ok=True)
        for path in self.copies:
            with contextlib.suppress(OSError):
                shutil.copy(path, inside(root, path))
        for path in self.links:
            inside(root, path).symlink_to(path)


def inside(root: Path, path: Path) -> Path:
    return root / path.relative_to(path.anchor)


def plan(roots: Iterable[Path]) -> Mirror:
    """Made once; building it for each trial then costs a few milliseconds."""
    pending = deque(dict.fromkeys(roots))
    folders = dict.fromkeys(folder for root in pending for folder in (root, *root.parents))
    surroundings = {parent for root in pending for parent in root.parents[:LEVELS_ABOVE]} - set(pending)
    copies, links, copied, listed = list[Path](), list[Path](), 0, set()
    while pending:
        folder = pending.popleft()
        if folder in listed:
            continue
        listed.add(folder)
        for path in _entries(folder):
            room = len(copies) + len(links) + len(folders) < MAX_ENTRIES
            if path in folders or room and _is_small_folder(path):
                folders[path] = None
                pending.append(path)
            elif (
                room
                and path.is_file()
                and (size := path.stat().st_size) <= min(MAX_COPIED_FILE, MAX_COPIED_BYTES - copied)
            ):
                copies.append(path)
                copied += size
            else:
                links.append(path)
    for folder in surroundings - listed:
        entries = _entries(folder)
        links += [path for path in entries if path not in folders] if len(entries) <= MAX_ENTRIES // 4 else []
    return Mirror(tuple(folders), tuple(copies), tuple(links))


def _entries(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return sorted(path for path in folder.iterdir() if path.name not in (".reduce", "__pycache__"))
    return []


def _is_small_folder(path: Path) -> bool:
    if not path.is_dir() or path.is_symlink() or path.name.startswith(".") or os.path.exists(path / "pyvenv.cfg"):
        return False
    return len(_entries(path)) <= MAX_ENTRIES // 4
