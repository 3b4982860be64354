"""The arrays in the type of an HLO instruction, which may be a tuple."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

ARRAY = re.compile(r"[a-z]+(\d*)\w*\[([\d,]*)\]")


class Array(NamedTuple):
    text: str
    """As in `f32[8,128]`."""
    elements: int
    bytes: int


def arrays_in(shape: str) -> list[Array]:
    arrays = []
    for found in ARRAY.finditer(shape):
        bits, elements = int(found[1] or 8), math.prod(map(int, filter(None, found[2].split(","))))
        arrays.append(Array(found[0], elements, elements * bits // 8))
    return arrays
