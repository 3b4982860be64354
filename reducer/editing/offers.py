"""Weighs the edits of the passes for the search, which knows no syntax."""

import contextlib
import logging
import math
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator

from reducer import deadline
from reducer.passes import TIDYING, Pass
from reducer.program import modules
from reducer.program.apply import apply
from reducer.program.edit import Claims, Edit, compatible
from reducer.program.evidence import Evidence
from reducer.program.liveness import head
from reducer.program.program import KEEP, Program
from reducer.program.scopes import MOST_REACHING, reaching
from reducer.program.size import weigh
from reducer.program.syntax import Node
from reducer.search.space import Offer

log = logging.getLogger(__name__)

# How often each pass has raised in this process.
failures = Counter[str]()

WORD = re.compile(r"[A-Za-z_]\w*")
# The constructs that slowdowns are usually made of.
STRUCTURAL = re.compile(
    r"scan|while_loop|fori_loop|cond|switch|\w*grad|jac\w+|vmap|\w*jit|make_jaxpr|conv\w*|shard_map|for"
)
STRUCTURAL_STAKE, OTHER_STAKE = 0.35, 0.03
OPENING_GAIN, SMALL_GAIN = 12, 8
MAX_CASCADE = 60
MAX_TIDY_ROUNDS = 25
SHORT_TEXT = 24
# The edits of one kind that span more characters than this may together cover the program only so many times.
LONG_EDIT, MOST_COVERINGS = 400, 8


@contextlib.contextmanager
def surviving(name: str) -> Iterator[None]:
    """Code that a pass did not foresee should cost the user some edits, not the whole run."""
    try:
        yield
    except (LookupError, ValueError, AttributeError, TypeError, RecursionError, StopIteration):
        log.exception("a pass failed")
        failures[name] += 1


def edits_of(program: Program, evidence: Evidence, passes: Iterable[Pass]) -> list[Edit]:
    edits: list[Edit] = []
    for find in passes:
        with surviving(getattr(find, "__name__", "")):
            edits.extend(find(program, evidence))
    fixed, has_kept_lines = Claims(modules.scaffolding(program.source)), bool(program.kept_lines)
    return [
        edit
        for edit in _thinned(edits, program)
        if not fixed.collides(edit) and not (has_kept_lines and _touches_kept_line(edit, program))
    ]


def _thinned(edits: list[Edit], program: Program) -> Iterator[Edit]:
    """Each link of a chain, level of nesting or key of a table has an edit that spans nearly all of it.

    To weigh them all would take quadratic time, and evenly spaced ones gain about as much. The rest get their turn
    when the program is smaller.
    """
    lengths = [sum(change.end - change.start for change in edit.changes) for edit in edits]
    covered, seen = Counter[str](), Counter[str]()
    for edit, length in zip(edits, lengths, strict=True):
        if length > LONG_EDIT:
            covered[edit.kind] += length
    for edit, length in zip(edits, lengths, strict=True):
        if length > LONG_EDIT:
            seen[edit.kind] += 1
            stride = math.ceil(covered[edit.kind] / (MOST_COVERINGS * len(program.source)))
            if (seen[edit.kind] - 1) % stride:
                continue
        yield edit


def offers(program: Program, evidence: Evidence, passes: Iterable[Pass]) -> list[Offer]:
    """Those that look like making the program smaller."""
    return [offer for offer in all_offers(program, evidence, passes) if offer.gain > 0]


def all_offers(program: Program, evidence: Evidence, passes: Iterable[Pass]) -> list[Offer]:
    scales = _Scales(program, evidence)
    edits = edits_of(program, evidence, passes)
    keys = keys_of([*edits, *_everywhere(edits, program, evidence)], program)
    likeliest = {edit.changes: edit for edit in sorted(keys, key=lambda edit: edit.odds)}
    return [scales.weigh(edit, keys[edit]) for edit in likeliest.values()]


def cuts(program: Program, evidence: Evidence, passes: Iterable[Pass]) -> list[Edit]:
    """As many of the passes' edits as can be made at once, the earlier passes' first."""
    return compatible(edits_of(program, evidence, passes))


def keys_of(edits: Iterable[Edit], program: Program) -> dict[Edit, str]:
    """Edits that read the same are numbered, in the order of the text."""
    keys, seen = dict.fromkeys(edits, ""), Counter[str]()
    for edit in sorted(keys, key=lambda edit: edit.changes[:1]):
        text = _as_text(edit, program)
        keys[edit] = f"{text}\0after {seen[text]} like it" if seen[text] else text
        seen[text] += 1
    return keys


def _as_text(edit: Edit, program: Program) -> str:
    deadline.check()
    parts = [edit.kind]
    for change in edit.changes[:8]:
        old = program.source[change.start : change.end]
        # Short texts recur, so they are told apart by what stands before them.
        context = program.source[max(0, change.start - 12) : change.start] if len(old) < SHORT_TEXT else ""
        context = context.rpartition("\n")[2].lstrip()
        parts += [context, " ".join(old.split()), " ".join(change.text.split())]
    return "\0".join(parts)


def tidied(
    program: Program, evidence: Evidence, refuted: Container[str] = (), rounds: int = MAX_TIDY_ROUNDS
) -> Program:
    """After rounds of rewrites that should change no behaviour, none of which has been run."""
    refused: set[str] = set()
    for _ in range(rounds):
        keys = keys_of(edits_of(program, evidence, TIDYING), program)
        edits = [edit for edit, key in keys.items() if key not in refused and key not in refuted]
        if not (chosen := compatible(edits)):
            break
        while chosen:
            candidate = apply(program, chosen, evidence.pins)
            if candidate and candidate.size < program.size:
                program, evidence = candidate, evidence.carried_to(candidate)
                break
            if len(chosen) == 1:
                refused.add(keys[chosen[0]])
            chosen = chosen[: len(chosen) // 2]
    return program


def is_worth_a_trial(tidier: Program, program: Program) -> bool:
    """A small gain can wait, and ride along with other edits."""
    return tidier.size.weight < program.size.weight - SMALL_GAIN


def _touches_kept_line(edit: Edit, program: Program) -> bool:
    """Whole kept lines may move; `apply` sees to it that they are still there."""
    lines = [
        program.source[c.start : program.source.find("\n", max(c.start, c.end - 1))]
        for c in edit.changes
        if c.end > c.start
    ]
    inline = [
        c
        for c in edit.changes
        if program.source[c.start : c.end].strip() and "\n" not in program.source[c.start : c.end]
    ]
    return bool(inline) and any(line.endswith(KEEP) and "\n" not in line for line in lines)


def _everywhere(edits: list[Edit], program: Program, evidence: Evidence) -> Iterator[Edit]:
    """The same change everywhere at once, which keeps two variants, or two shapes, in step."""
    groups: dict[tuple[str, str, str], list[Edit]] = defaultdict(list)
    for edit in edits:
        if len(edit.changes) == 1:
            change = edit.changes[0]
            groups[edit.kind, program.source[change.start : change.end], change.text].append(edit)
    for group in groups.values():
        if len(together := compatible(group)) > 1:
            odds = min(edit.odds for edit in together) * (1.2 if evidence.timed else 0.8)
            yield Edit.of(f"every {group[0].kind}", min(odds, 0.95), *(edit.changes[0] for edit in together))


class _Scales:
    def __init__(self, program: Program, evidence: Evidence) -> None:
        self.program, tree = program, program.tree
        self.uses = [name for name in tree.find("Name") if not name.binds and name.variable]
        self.use_starts = [use.start for use in self.uses]
        self.suppliers = {use: _suppliers(use) for use in self.uses}
        self.readers: dict[Node, set[Node]] = defaultdict(set)
        for use in self.uses:
            for statement in self.suppliers[use]:
                self.readers[statement].add(use)
        # Their statements have readers that are not listed, so they are never counted as dying.
        rebound = {use.variable for use in self.uses if use.variable and len(reaching(use)) > MOST_REACHING}
        self.lasting = {binding.statement for variable in rebound for binding in variable.bindings}
        self.lasting |= {statement for statement in self.readers if head(statement) in evidence.pins}
        constructs = {
            label.value
            for label in tree.find("Label")
            if label.role == "attr" and (label.parent.qualified or label.parent.role == "func")
        } | {"for"}
        constructs |= {use.value for use in self.uses if use.qualified.count(".") and use.role == "func"}
        self.constructs = Counter(word for word in WORD.findall(program.source) if word in constructs)
        self._weights: dict[str, int] = {}

    def weigh(self, edit: Edit, key: str) -> Offer:
        deadline.check()
        source = self.program.source
        added = [change.text for change in edit.changes]
        removed = [source[change.start : change.end] for change in edit.changes]
        removed += [statement.text for statement in self._dying(edit, set(WORD.findall(" ".join(added))))]
        gain: float = sum(map(self._weight, removed)) - sum(map(self._weight, added))
        if gain == 0:
            gain = min(0.5, 0.02 * (sum(map(len, removed)) - sum(map(len, added)) + (edit.kind == "number")))
        lost = Counter(WORD.findall(" ".join(removed))) - Counter(WORD.findall(" ".join(added)))
        stakes = {
            word: STRUCTURAL_STAKE if STRUCTURAL.fullmatch(word) else min(OTHER_STAKE, 0.7 / len(self.constructs))
            for word, count in lost.items()
            if count >= self.constructs.get(word, count + 1)
        }
        gain, spans = max(gain, 0) + OPENING_GAIN if edit.opens else gain, [change[:2] for change in edit.changes]
        return Offer(edit, key, edit.kind, edit.odds, gain, stakes, spans, is_alone=edit.opens)

    def _weight(self, text: str) -> int:
        if text not in self._weights:
            self._weights[text] = weigh(text, self.program.libraries)
        return self._weights[text]

    def _dying(self, edit: Edit, still_named: set[str]) -> list[Node]:
        """The statements whose every reader goes."""
        spans = [(change.start, change.end) for change in edit.changes]
        claims, gone, dying = Claims(spans), set[Node](), list[Node]()
        for span in spans:
            if len(dying) > MAX_CASCADE:
                break
            first, last = bisect_left(self.use_starts, span[0]), bisect_left(self.use_starts, span[1])
            uses = [use for use in self.uses[first:last] if use.value not in still_named]
            gone.update(uses)
            for statement in dict.fromkeys(s for use in uses for s in self.suppliers[use]):
                whole = (statement.start, statement.end)
                is_unread = statement not in self.lasting and self.readers[statement] <= gone
                if is_unread and not claims.overlaps(*whole):
                    dying.append(statement)
                    spans.append(whole)
                    claims.add([whole])
        return dying


def _suppliers(use: Node) -> list[Node]:
    """The statements that may have given it its value, unless they are too many to tell."""
    bindings = reaching(use)
    if len(bindings) > MOST_REACHING:
        return []
    return [binding.statement for binding in bindings if binding.parent.kind not in ("Param", "For", "CompFor")]
