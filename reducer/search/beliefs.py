"""What the search has learned about which edits will be accepted, and the batch that is best to try next.

As in probabilistic delta debugging (ProbDD), each edit has a chance; a batch grows for as long as that raises its
expected gain, and one that fails lowers the chances of its members. Here a failure also counts against the edit's
kind, and makes the constructs that it took away look essential.
"""

import copy
import hashlib
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from reducer.program.edit import Claims
from reducer.search.space import Offer

CERTAIN = 0.97
# An edit that failed on an earlier program is tried again, but after all that are new.
SECOND_CHANCE = 1e-3
PRIOR_TRIALS = 4.0
MAX_CONSIDERED = 1500
# The chance that an edit which takes away nothing essential still leaves the program slow.
OTHERWISE_SLOW = 0.75


def _id(key: str) -> str:
    return hashlib.blake2b(key.encode(), digest_size=8).hexdigest()


@dataclass
class Beliefs:
    """Plain dictionaries, so that a checkpoint can hold them."""

    chances: dict[str, float] = field(default_factory=dict)
    refuted: dict[str, int] = field(default_factory=dict)
    """The number of the step on which an edit failed alone; -1 bans it for good."""
    kinds: dict[str, list[float]] = field(default_factory=dict)
    """How many were accepted, and how many were expected to be."""
    stakes: dict[str, float] = field(default_factory=dict)

    def copy(self) -> "Beliefs":
        return copy.deepcopy(self)

    def __contains__(self, key: object) -> bool:
        """Whether an edit has been refuted, or a program banned."""
        return _id(str(key)) in self.refuted

    def chance(self, offer: Offer, step: int) -> float:
        key = _id(offer.key)
        if key in self.refuted:
            return 0.0 if self.refuted[key] in (step, -1) else SECOND_CHANCE * self._prior(offer)
        return self.chances.get(key) or self._prior(offer)

    def _prior(self, offer: Offer) -> float:
        accepted, expected = self.kinds.get(offer.kind, (0.0, 0.0))
        odds = offer.odds * (accepted + PRIOR_TRIALS) / (expected + PRIOR_TRIALS)
        return min(CERTAIN, odds) * self.spared(offer.stakes)

    def spared(self, stakes: Mapping[str, float]) -> float:
        """The chance that nothing essential is among what an edit takes away."""
        return math.prod(1 - max(prior, self.stakes.get(word, 0.0)) for word, prior in stakes.items())

    def next_batch(
        self, offers: Sequence[Offer], step: int, busy: Collection[str], retry: bool, daring: int = 1
    ) -> list[Offer]:
        """Edits that held beside one another ride along in every batch, which merges them at no trial's cost.

        The batch is made as if each edit's odds were `daring` times better than they are believed to be.
        """
        rated = [(self.chance(offer, step), offer) for offer in offers]
        rated = [(chance, offer) for chance, offer in rated if chance > 0 and (retry or offer.key not in self)]
        rated.sort(key=lambda pair: -pair[0] * pair[1].gain)
        batch, claims, gain = list[Offer](), Claims(), 0.0
        proven = [offer for _, offer in rated if self._is_proven(offer) and offer.takes_its_place(claims)]
        taken, running = {*busy, *(offer.key for offer in proven)}, [offer for offer in offers if offer.key in busy]
        untried = [(chance, offer) for chance, offer in rated if offer.key not in taken]
        for chance, offer in untried[:MAX_CONSIDERED]:
            is_worth_it = chance * daring * offer.gain > (1 - chance) * gain
            if not is_worth_it or any(map(offer.does_much_the_same, running)):
                continue
            if not batch and not proven and offer.is_alone:
                return [offer]
            if not offer.is_alone and offer.takes_its_place(claims):
                batch.append(offer)
                gain += offer.gain
        return [*proven, *batch] if batch or any(offer.key not in busy for offer in proven) else []

    def merged(self, offers: Sequence[Offer], step: int, busy: Collection[str]) -> list[Offer]:
        """What is left to try if all that is running holds."""
        claims = Claims()
        running = {offer.key for offer in offers if offer.key in busy and self.chance(offer, step)}
        hoped = [offer for offer in offers if self._is_proven(offer) or offer.key in running and not offer.is_alone]
        return [offer for offer in sorted(hoped, key=lambda offer: -offer.gain) if offer.takes_its_place(claims)]

    def has_held(self, offer: Offer) -> bool:
        return self.chances.get(_id(offer.key)) == CERTAIN and offer.key not in self

    def _is_proven(self, offer: Offer) -> bool:
        return self.has_held(offer) and not offer.is_alone

    def accepted(self, batch: Sequence[Offer]) -> None:
        for offer in batch:
            if not self._is_proven(offer):
                self._count(offer, accepted=True)
            self.chances[_id(offer.key)] = CERTAIN
            self.refuted.pop(_id(offer.key), None)

    def rejected(self, batch: Sequence[Offer], step: int, too_fast: bool) -> None:
        if len(batch) > 1:
            # Those that rode along are suspected only once there are too few others to suspect.
            unproven = [offer for offer in batch if not self._is_proven(offer)]
            batch = unproven if len(unproven) > 1 else batch
            chances = [max(self.chance(offer, step), SECOND_CHANCE**2) for offer in batch]
            together = math.prod(chances)
            for offer, chance in zip(batch, chances, strict=True):
                self.chances[_id(offer.key)] = max(SECOND_CHANCE**2, (chance - together) / (1 - together))
            return
        (offer,) = batch
        if offer.key not in self:
            self._count(offer, accepted=False)
            otherwise_slow = OTHERWISE_SLOW * self.spared(offer.stakes)
            for word, prior in offer.stakes.items() if too_fast else ():
                self.stakes[word] = min(CERTAIN, max(prior, self.stakes.get(word, 0.0)) / (1 - otherwise_slow))
        self.refuted[_id(offer.key)] = step

    def forget(self, keys: Collection[str]) -> None:
        for key in keys:
            self.chances.pop(_id(key), None)

    def ban(self, keys: Collection[str]) -> None:
        self.refuted.update(dict.fromkeys(map(_id, keys), -1))

    def _count(self, offer: Offer, accepted: bool) -> None:
        counts = self.kinds.setdefault(offer.kind, [0.0, 0.0])
        counts[0] += accepted
        counts[1] += offer.odds * self.spared(offer.stakes)
