"""The collective operations of an optimised module, and how many bytes each gives one device in one call."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

from .hlo_shapes import arrays_in

KINDS = ("all-gather", "all-reduce", "all-to-all", "reduce-scatter", "collective-permute", "collective-broadcast")
COMPUTATION = re.compile(r"(?:ENTRY )?%?([\w.-]+) .*\{$")
# An asynchronous one is counted at its end, whose result is only the data. Its start also lists its operands.
COLLECTIVE = re.compile(rf"\s+(?:ROOT )?%?([\w.-]+) = (.*?) ((?:ragged-)?(?:{'|'.join(KINDS)}))(?:-done)?\(")
CALLED = re.compile(r"(?:body|condition|calls|to_apply|\w+_computations?)=(\{[^}]*\}|[^,\s]+)")
ROUNDS = re.compile(r'"known_trip_count":\{"n":"(\d+)"')


class Collective(NamedTuple):
    """XLA may combine several into one instruction."""

    name: str
    """Of its instruction."""
    kind: str
    shape: str
    bytes: int
    """Over all rounds of the loops around it. A loop whose length is not known counts once."""


def collectives_in(text: str) -> list[Collective]:
    if not any(kind in text for kind in KINDS):
        return []
    found, callers, computation = [], defaultdict(list), ""
    for line in text.splitlines():
        if head := COMPUTATION.match(line):
            computation = head[1]
        elif collective := COLLECTIVE.match(line):
            found.append((computation, *collective.groups()))
        if "-done(" not in line and "-update(" not in line:  # these name what their start has called
            rounds = int(known[1]) if (known := ROUNDS.search(line)) else 1
            for name in re.findall(r"[\w.-]+", " ".join(CALLED.findall(line))):
                callers[name].append((computation, rounds))

    def runs(computation: str) -> int:
        return sum(rounds * runs(caller) for caller, rounds in callers[computation]) if callers[computation] else 1

    return [
        Collective(name, kind, array.text, runs(inside) * array.bytes)
        for inside, name, shape, kind in found
        for array in arrays_in(shape)
    ]


def bytes_by_kind(text: str) -> dict[str, int]:
    totals: dict[str, int] = defaultdict(int)
    for collective in collectives_in(text):
        totals[collective.kind] += collective.bytes
    return dict(totals)
