"""Joins the graphs of one computation in two forms, each lifted by a trial of its own, into a pair.

Both are as the probe sends them. A pair that is lifted in one trial has the same numbers for the same inputs and the
same lines, by which its edits keep the two functions alike. Here those numbers are made to agree.
"""

import difflib
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

Raw = Mapping[str, Any]


def joined(ours: Raw, theirs: Raw, compared: bool) -> Raw:
    """`compared` says that the claim is about their results. Settings are those of the first."""
    first_value, shared = len(ours["types"]), _same_inputs(ours, theirs)
    places, ops = _same_places(ours, theirs), list(_ops(ours["functions"]))
    first_place, first_site = (1 + max((op[key] for op in ops), default=0) for key in ("place", "site"))

    def values(numbers: list[int]) -> list[int]:
        return [shared.get(number, first_value + number) for number in numbers]

    def block(raw: Raw) -> Raw:
        return {"ops": list(map(op, raw["ops"]))} | {key: values(raw[key]) for key in ("parameters", "results")}

    def op(raw: Raw) -> Raw:
        return {
            **raw,
            **{key: values(raw.get(key, [])) for key in ("inputs", "outputs")},
            "blocks": list(map(block, raw.get("blocks", ()))),
            "place": places.get(raw["place"], first_place + raw["place"]),
            "site": raw["site"] and first_site + raw["site"],
            "origin": None,  # its files are not the ones that the user has open
        }

    own_inputs = [(first_value + number, about) for number, about in theirs["inputs"] if number not in shared]
    return {
        **ours,
        "functions": [*ours["functions"], *map(block, theirs["functions"])],
        "inputs": [*ours["inputs"], *own_inputs],
        "types": [*ours["types"], *theirs["types"]],
        "mesh": ours["mesh"] or theirs["mesh"],
        "unspelled": sorted({*ours["unspelled"], *theirs["unspelled"]}),
        "suspect": None,
        "compared": compared,
    }


def _same_inputs(ours: Raw, theirs: Raw) -> dict[int, int]:
    """Their inputs, each with ours of its type: one with the same range if there is one, or else the next."""

    def kinds(raw: Raw) -> dict[int, Hashable]:
        return {number: repr((raw["types"][number], about.get("constant"))) for number, about in raw["inputs"]}

    def exactly(raw: Raw) -> dict[int, Hashable]:
        return {number: repr((raw["types"][number], about)) for number, about in raw["inputs"]}

    return _in_turn(kinds(ours), kinds(theirs), _in_turn(exactly(ours), exactly(theirs), {}))


def _same_places(ours: Raw, theirs: Raw) -> dict[int, int]:
    """A line may have moved, so it is known by the operations that it makes, and by its neighbours."""
    left, right = _made_at(ours), _made_at(theirs)
    matcher = difflib.SequenceMatcher(None, list(left.values()), list(right.values()), autojunk=False)
    own, other = list(left), list(right)
    runs = {other[j + k]: own[i + k] for i, j, size in matcher.get_matching_blocks() for k in range(size)}
    return _in_turn(left, right, runs)


def _made_at(raw: Raw) -> dict[int, Hashable]:
    made: dict[int, set[str]] = defaultdict(set)
    for op in _ops(raw["functions"]):
        made[op["place"]].add(repr((op.get("kind"), op.get("text"), [raw["types"][n] for n in op["outputs"]])))
    return {place: frozenset(forms) for place, forms in made.items()}


def _in_turn(ours: Mapping[int, Hashable], theirs: Mapping[int, Hashable], known: dict[int, int]) -> dict[int, int]:
    """Adds to `known` each of theirs that is left, with the first of ours that is left and of the same kind."""
    taken, left = set(known.values()), defaultdict[Hashable, list[int]](list)
    for number in reversed([number for number in ours if number not in taken]):
        left[ours[number]].append(number)
    return known | {number: left[kind].pop() for number, kind in theirs.items() if number not in known and left[kind]}


def _ops(blocks: list[Raw]) -> Iterator[Raw]:
    for block in blocks:
        for op in block["ops"]:
            yield op
            yield from _ops(op.get("blocks", []))
