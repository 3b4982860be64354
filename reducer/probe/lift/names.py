"""Variable names. Source holds placeholders until the end, so that names count up in reading order
and the length of a name never decides where a line is cut."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict

_PLACEHOLDER = re.compile("\0([a-z]+):\\d+\0")
_NOMINAL_NAME = "v00"


class Names:
    def __init__(self) -> None:
        self._serial = itertools.count()

    def fresh(self, stem: str) -> str:
        return f"\0{stem}:{next(self._serial)}\0"


def width(text: str) -> int:
    return len(_PLACEHOLDER.sub(_NOMINAL_NAME, text))


def resolve(text: str) -> str:
    numbers: dict[str, dict[str, int]] = defaultdict(dict)

    def name(match: re.Match[str]) -> str:
        of_stem = numbers[match[1]]
        return f"{match[1]}{of_stem.setdefault(match[0], len(of_stem))}"

    return _PLACEHOLDER.sub(name, text)
