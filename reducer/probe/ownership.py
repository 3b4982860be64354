"""Which files are the user's code, as opposed to Python's, a library's or the probe's."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/usr/share/", "/System/", "/Library/")
# A trial adds the libraries that are installed from a checkout, before it asks.
INSTALLED = [os.path.dirname(os.__file__) + os.sep, os.path.dirname(__file__) + os.sep, *SYSTEM_FOLDERS]


@functools.cache
def is_users(path: str) -> bool:
    return not (path.startswith((*INSTALLED, "<")) or "site-packages" in path or "dist-packages" in path)


def is_importing_a_library() -> bool:
    """What a library reads as it starts, such as its own settings, is not the user's data."""
    frame: Any = sys._getframe()
    while frame and not is_users(file := frame.f_code.co_filename):
        if file.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return False
