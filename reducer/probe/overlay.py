"""Copy on write: a link in the scratch folder becomes the trial's own just before the program writes through it."""

from __future__ import annotations

import os
import shutil
from os.path import realpath
from typing import Any


def make_own(path: str, root: str, last_too: bool, keep_content: bool) -> None:
    """Each folder on the way to `path` becomes a real one, of links. With `last_too`, so does it, or a copy."""
    path = os.path.abspath(path)
    if not path.startswith(root + os.sep):
        return
    parts, here = os.path.relpath(path, root).split(os.sep), root
    for number, part in enumerate(parts if last_too else parts[:-1], 1):
        here = os.path.join(here, part)
        target = realpath(here)
        if not os.path.islink(here) or target.startswith(root + os.sep):
            continue
        if os.path.isdir(target):
            os.unlink(here)
            os.mkdir(here)
            for name in os.listdir(target):
                os.symlink(os.path.join(target, name), os.path.join(here, name))
        elif number == len(parts) and (os.path.isfile(target) or not os.path.exists(target)):
            os.unlink(here)
            if keep_content and os.path.exists(target):
                shutil.copyfile(target, here)


def keep_resolved_paths_inside(root: str) -> None:
    """`Path("logs").resolve()` would lead out through a link, to where nothing may be written."""

    def resolved(path: Any, **options: Any) -> Any:
        real, plain = realpath(path, **options), os.path.abspath(path)
        is_mirrored = isinstance(plain, str) and plain.startswith(root + os.sep) and not real.startswith(root + os.sep)
        return root + real if is_mirrored and os.path.exists(os.path.dirname(root + real)) else real

    os.path.realpath = resolved  # type: ignore[assignment]
