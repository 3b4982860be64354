"""For one large guess that is made of many edits: all of them at once, or else as many as hold."""

from collections.abc import Callable, Sequence

from reducer.claim.candidate import Candidate
from reducer.claim.judge import Answer, Ruling
from reducer.claim.noise import STEP, Proof
from reducer.program.edit import Edit
from reducer.program.program import Program
from reducer.search.text import keeps_its_handles
from reducer.search.trail import Trail

# Enough for halving to set aside one bad edit among sixteen.
TRIALS_PER_CUT = 9


def take_most(
    trail: Trail,
    edits: Sequence[Edit],
    build: Callable[[list[Edit]], Program | None],
    trials: int = TRIALS_PER_CUT,
    proof: Proof = STEP,
) -> list[Edit]:
    """Accepts as many of the edits as a few trials can vouch for. Returns those taken."""
    rulings: dict[tuple[Edit, ...], Ruling] = {}

    def candidate(chosen: list[Edit]) -> Candidate | None:
        program = build(chosen) if chosen and not trail.budget.spent else None
        if not program or program.source in trail.state.beliefs or not keeps_its_handles(program, trail.program):
            return None
        return trail.candidate(program, proof=proof, is_one_edit=len(chosen) == 1)

    def holds(chosen: list[Edit]) -> bool:
        if made := candidate(chosen):
            rulings[tuple(chosen)] = trail.bench.test(f"{len(chosen)} of {len(edits)} x {chosen[-1].kind}", made)
        return made is not None and rulings[tuple(chosen)].accepted

    def runs(chosen: list[Edit]) -> bool:
        return (made := candidate(chosen)) is not None and trail.bench.is_runnable(made)

    taken = list(edits)
    if not holds(taken):
        # Whether a candidate runs at all is far cheaper to learn than whether it is slow.
        crashed = tuple(taken) not in rulings or rulings[tuple(taken)].answer is Answer.BROKE
        taken = _halving(taken, runs, 2 * trials) if crashed else taken
        if not (crashed and holds(taken)):
            taken = _halving(taken, holds, trials)
    if taken:
        trail.accept(rulings[tuple(taken)])
    return taken


def _halving(edits: list[Edit], holds: Callable[[list[Edit]], bool], trials: int) -> list[Edit]:
    """For edits that are known not to hold all together."""
    taken, chunks = list[Edit](), _halves(edits)
    while chunks and (trials := trials - 1) >= 0:
        chunk = chunks.pop(0)
        if holds([*taken, *chunk]):
            taken += chunk
        else:
            chunks += _halves(chunk)
    return taken


def _halves(edits: list[Edit]) -> list[list[Edit]]:
    return [edits[: len(edits) // 2], edits[len(edits) // 2 :]] if len(edits) > 1 else []
