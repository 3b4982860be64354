"""Guesses at the number that drives the cost. Each is the same program with that number as its knob."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from reducer.passes.sizes import numbers
from reducer.program import knob
from reducer.program.evidence import Evidence
from reducer.program.liveness import is_kept
from reducer.program.program import Program
from reducer.program.syntax import Node

SMALLEST = 3
# From here on, equal numbers are unlikely to be a coincidence, and neither are multiples and neighbours.
DISTINCTIVE = 11
# A round of a Python loop costs far more than an element of an array.
ELEMENTS_PER_ROUND = 100
MEASURES = ("shape", "size", "ndim")
# Far more than there is ever time to try. Each is compared with every number of the program.
MOST_VALUES = 64


@dataclass(frozen=True)
class Guess:
    value: int
    name: str
    """Guesses of one name and value are ways to turn the same number."""
    places: tuple[tuple[Node, int], ...]

    def applied(self, program: Program) -> Program:
        return knob.introduced(program, self.value, self.places)


def guesses(program: Program, evidence: Evidence) -> list[Guess]:
    """Likely ones first: the largest counts of loops and dimensions of the culprit, and what divides those."""
    literals = [(node, value) for node, value in numbers(program) if evidence.times_run(node.statement) != 0]
    by_value: dict[int, list[Node]] = defaultdict(list)
    for node, value in (*literals, *_reads(program, evidence)):
        if value >= SMALLEST:
            by_value[value].append(node)
    sizes = dict.fromkeys(evidence.culprit.dimensions, 1) | _loop_counts(program, evidence)

    weightiest = dict(heapq.nlargest(MOST_VALUES, sizes.items(), key=lambda size: size[0] * size[1]))

    def promise(value: int, nodes: Iterable[Node]) -> int:
        is_count = value >= DISTINCTIVE or any(map(_heads_a_loop, nodes))
        weight = max((weight for size, weight in weightiest.items() if size % value == 0), default=0)
        return value * (weight + 3 * sizes.get(value, 0) * is_count)

    likeliest = heapq.nlargest(MOST_VALUES, by_value.items(), key=lambda item: promise(*item))
    found = [guess for item in likeliest for guess in _ways(*item, literals)]
    return sorted(found, key=lambda guess: -promise(guess.value, (node for node, _ in guess.places)))


def _ways(value: int, nodes: list[Node], literals: list[tuple[Node, int]]) -> Iterator[Guess]:
    equal = tuple((node, value) for node in nodes)
    if value >= DISTINCTIVE:
        related = tuple((node, n) for node, n in literals if n != value and (n % value == 0 or abs(n - value) == 1))
        loops = tuple(place for place in equal if _heads_a_loop(place[0]))
        yield from (Guess(value, "", places) for places in dict.fromkeys((equal, equal + related, loops)) if places)
        return
    by_name: dict[str, list[tuple[Node, int]]] = defaultdict(list)
    for place in equal:
        by_name[_name_of(place[0])].append(place)
    named = [Guess(value, name, tuple(places)) for name, places in by_name.items() if name]
    yield from named
    if all(guess.places != equal for guess in named):
        yield Guess(value, "", equal)


def _reads(program: Program, evidence: Evidence) -> Iterator[tuple[Node, int]]:
    """Whole numbers that are looked up by name: in options, a config object or a file."""
    done = 0
    for node in program.tree.expressions:
        value = evidence.value(node) if node.kind in ("Attribute", "Subscript", "Call") else None
        is_read = value and node.start >= done and _key_of(node) not in ("", *MEASURES)
        if value and is_read and value.source.isdecimal() and not is_kept(node.statement):
            done = node.end
            yield node, int(value.source)


def _key_of(node: Node) -> str:
    """`depth` of `config.depth`, `config["depth"]` and `get("model.depth")`."""
    if node.kind == "Attribute":
        return node["attr"].value
    keys = node.all("slice") or node.positional[:1]
    return _last_word(keys[0].text) if keys and keys[0].kind == "SimpleString" else ""


def _name_of(node: Node) -> str:
    if node.kind != "Integer":
        return _key_of(node)
    if _heads_a_loop(node):
        return f"loop at {node.start}"
    label = next(filter(None, map(node.parent.get, ("keyword", "key", "name", "target", "targets"))), None)
    return _last_word(label.text) if label else ""


def _last_word(text: str) -> str:
    return "".join(re.findall(r"\w+", text)[-1:]).lower()


def _heads_a_loop(node: Node) -> bool:
    return node.parent.kind == "Arg" and node.parent.parent["func"].text.endswith("range")


def _loop_counts(program: Program, evidence: Evidence) -> dict[int, int]:
    """With the weight of a round. Loops around the culprit count only if its repeats do, and then most."""
    counts: dict[int, int] = {}
    for loop in program.tree.find("For", "CompFor"):
        seen = evidence.value(loop["iter"])
        in_range = re.fullmatch(r"range\((\d+)\)", seen.source) if seen else None
        count = int(in_range[1]) if in_range else seen.length if seen and seen.length else evidence.rounds(loop)
        around = loop.kind == "For" and evidence.holds_culprit(loop)
        if count and (evidence.repeats_matter or not around):
            is_beside = loop.kind == "For" and not evidence.repeats_matter and not _builds_the_trace(loop, evidence)
            counts[count] = max(counts.get(count, 0), ELEMENTS_PER_ROUND ** (3 if around else 0 if is_beside else 1))
    return counts


def _builds_the_trace(loop: Node, evidence: Evidence) -> bool:
    """Its rounds work on traced values, or make the functions or objects that will."""
    made = [value for call in loop.find("Call") if call.role != "iter" for value in evidence.values(call)]
    return not made or any("traced" in value.homes or value.kind in ("function", "object") for value in made)
