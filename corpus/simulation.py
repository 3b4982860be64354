"""Drives the shipped search with made-up measurements on a simulated clock: `python -m corpus.simulation`.

The program is a loop of `n` rounds amid filler. Its true cost is `n` times a rate, of which each essential
statement carries a share, so the truth behind every noisy verdict is known.
"""

import math
import random
import re
import statistics
from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TypeVar

from oracles import Computation, Measurement, Sides
from oracles.builtin import Threshold
from oracles.measurement import METRICS
from reducer.program.program import Program
from reducer.progress import Progress
from reducer.search.reduction import Choices, NotReproduced, Reduction, Repro
from reducer.search.referee import Referee
from reducer.search.trail import State, Trail
from reducer.trials.trial import Job, Trial

T = TypeVar("T")
ORACLE = Threshold("compile_time", 30.0)
SPIKE, SPIKE_CHANCE = 2.2, 0.05
START_UP = 0.15


@dataclass(frozen=True)
class World:
    source: str
    shares: dict[str, float]
    """What is left of the cost without each essential call."""
    size: int
    full_cost: float
    cliff: bool = False
    """The slowdown exists only at full size."""

    @classmethod
    def random(cls, seed: int, filler: int = 6, cliff: bool = False) -> "World":
        rng = random.Random(seed)
        shares = {"jax.alpha": 0.01, "jax.beta": rng.uniform(0.1, 0.9), "jax.gamma": rng.uniform(0.6, 1.0)}
        calls = [*shares, *(f"jax.{rng.choice('abcdefgh')}{number}" for number in range(filler))]
        rng.shuffle(calls)
        size = rng.randrange(300, 900)
        source = f"import jax\nfor i in range({size}):\n" + "".join(f"    {call}(i)\n" for call in calls)
        return cls(source, shares, size, rng.uniform(45, 90), cliff)

    def true_cost(self, source: str) -> float:
        rounds = int(found[1].replace("_", "")) if (found := re.search(r"range\(([\d_]+)\)", source)) else 1
        share = math.prod(left for call, left in self.shares.items() if f"{call}(" not in source)
        return 0.02 + self.full_cost * share * rounds / self.size * (not self.cliff or rounds >= self.size)


class Simulation:
    """A pool of `width` workers and their trials. Tasks run at once, and count as done when their time has passed."""

    def __init__(self, world: World, seed: int = 0, noise: float = 0.0, width: int = 1) -> None:
        self.world, self.noise, self.width = world, noise, width
        self.trials: dict[str, Trial] = {}
        self._rng, self._clock = random.Random(seed), 0.0
        self._ends: dict[Future, float] = {}

    def now(self) -> float:
        return self._clock

    def submit(self, task: Callable[[], T]) -> Future[T]:
        future, start = Future[T](), self._clock
        future.set_result(task())
        self._ends[future], self._clock = self._clock, start
        return future

    def next_done(self, futures: Collection[Future[T]]) -> Future[T]:
        future = min(futures, key=self._ends.__getitem__)
        self._clock = max(self._clock, self._ends.pop(future))
        return future

    def run(self, job: Job) -> Trial:
        if repr(job) not in self.trials:
            cost = self.world.true_cost(job.source) * self._rng.uniform(1 - self.noise, 1 + self.noise)
            cost *= SPIKE if self.noise and self._rng.random() < SPIKE_CHANCE else 1
            stopped = job.stop.enough is not None and cost >= job.stop.enough
            cost = min(cost, job.stop.enough or math.inf)
            metrics = dict.fromkeys((*METRICS, "idle_memory"), 0.0) | {"compile_time": cost, "xla_time": cost}
            measurement = Measurement(metrics, [Computation("f", xla_time=cost, compile_time=cost, compiles=1)])
            self.trials[repr(job)] = Trial(measurement, cost + START_UP, stopped="enough" if stopped else None)
            self._clock += cost + START_UP
        return self.trials[repr(job)]

    def reduction(self, state: State | None = None) -> Reduction:
        first = self.run(Job(self.world.source, original=True))
        referee = Referee(self.run, ORACLE, Sides(first.measurement))
        trail = Trail(referee, self, state or State(), lambda state: None, Progress())
        return Reduction(trail, Choices(keep_names=True), first.seconds)

    def reduce(self) -> Repro | None:
        reduction = self.reduction()
        try:
            reduction.search(Program(self.world.source))
        except NotReproduced:
            return None
        return reduction.finish()


def main() -> None:
    """The gain from more workers, where the slowdown exists only at full size."""
    print("workers  minutes  of which searching  trials")
    for width in (1, 4, 16):
        rows = []
        for seed in range(7):
            run = Simulation(World.random(seed, filler=60, cliff=True), seed, 0.1, width)
            reduction, started = run.reduction(), run.now()
            reduction.search(Program(run.world.source))
            searching = run.now() - started
            reduction.finish()
            rows.append((run.now() / 60, searching / 60, len(run.trials)))
        print("{:7}  {:7.1f}  {:18.1f}  {:6}".format(width, *map(statistics.median, zip(*rows, strict=True))))


if __name__ == "__main__":
    main()
