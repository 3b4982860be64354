"""Which line of the user's code each line of the repro came from. Private: never in the output folder."""

import re
from collections.abc import Mapping

from reducer.program.bundle import Bundle
from reducer.program.entry import Entry
from reducer.stages.closing import Repro

WORD = re.compile(r"[A-Za-z_]\w*|\d+")
LEAST_LIKENESS = 0.2
MAX_COMPARISONS = 1_000_000
Origins = list[tuple[str, int] | None]


def trace_back(bundle: Bundle | None, entry: Entry, found: Repro, traced: Mapping[str, tuple[str, int]]) -> list[str]:
    """Follows lines through the accepted steps: one that changed descends from the likest of those that went.

    `traced` has the origins of the lines that a trace or a shortcut wrote. A repro from a trace has no bundle.
    """
    history, repro, lines = found.history, found.confirmed.text, bundle.source.split("\n")[:-1] if bundle else []
    origins: Origins = [origin if origin[0] else None for origin in bundle.origins] if bundle else []
    new_names = {new: old for old, new in found.renames.items()}
    for position, source in enumerate([*(program.source for program in history), repro]):
        later = source.split("\n")[:-1]
        is_renamed = position >= len(history) - 1
        named = [WORD.sub(lambda word: new_names.get(word[0], word[0]), line) if is_renamed else line for line in later]
        known = [traced.get(line.strip()) for line in named]
        followed = _follow(lines, origins, named) if any(origins) and 2 * sum(map(bool, known)) < len(known) else known
        origins, lines = [ours or theirs for ours, theirs in zip(known, followed, strict=True)], named
    return [
        "{:>3}  {}:{}".format(number, *entry.place(*origin))
        for number, (line, origin) in enumerate(zip(repro.split("\n"), origins, strict=False), 1)
        if origin
        and line.strip()
        and not line.startswith(("import ", "from ", "print("))
        and "perf_counter" not in line
    ]


def _follow(before: list[str], origins: Origins, after: list[str]) -> Origins:
    staying = {line.strip() for line in after}
    known = {line.strip(): origin for line, origin in zip(before, origins, strict=True)}
    gone = [(set(WORD.findall(line)), origin) for line, origin in known.items() if line not in staying]

    def likest(line: str) -> tuple[str, int] | None:
        words = set(WORD.findall(line))
        scored = [(len(words & old) / (len(words) + 0.1 * len(old - words)), origin) for old, origin in gone if words]
        likeness, origin = max(scored, key=lambda pair: pair[0], default=(0.0, None))
        return origin if likeness >= LEAST_LIKENESS else None

    is_quick = len(gone) * len(staying - known.keys()) < MAX_COMPARISONS
    return [known[line] if line in known else likest(line) if is_quick else None for line in map(str.strip, after)]
