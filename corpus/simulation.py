"""Drives the shipped search with made-up measurements on a simulated clock: `python -m corpus.simulation`.

The program is a loop of `n` rounds amid filler. Its true cost follows from `n` and from the essential calls that
are left, each of which carries a share, so the truth behind every noisy verdict is known.
"""

import math
import random
import re
import statistics
from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import TypeVar

from oracles import Computation, Measurement, Oracle, Sides
from oracles.builtin import SideRatio, Threshold
from oracles.gauges.base import first_stop
from oracles.measurement import METRICS
from reducer.claim.claim import Claim
from reducer.program.place import PROGRAM_FILE
from reducer.program.program import Program
from reducer.progress import Progress
from reducer.search.bench import Bench
from reducer.search.budget import Budget
from reducer.search.trail import State, Trail
from reducer.stages.closing import Choices, Repro
from reducer.stages.reduction import Given, NotReproduced, Reduction
from reducer.stages.routes import search
from reducer.trials.trial import Job, Stopped, Trial

T = TypeVar("T")
THRESHOLD, RATIO = 30.0, 4.0
SPIKE, SPIKE_CHANCE = 2.2, 0.05
START_UP, OVERHEAD = 0.15, 0.02


@dataclass(frozen=True)
class World:
    source: str
    shares: dict[str, float]
    """What is left of the cost without each essential call."""
    size: int
    full_cost: float
    kind: str = "linear"
    """Or `cliff`: slow only at full size. `steep`: each round triples the cost. `ratio`: side A is ten times as fast.
    `endless`: it would run for years. `decoy`: `jax.rival` is nearly as slow, and without `jax.beta` it is tracing.
    `deep`: it fails at a fifth more than its size."""

    @classmethod
    def random(cls, seed: int, filler: int = 6, kind: str = "linear") -> "World":
        rng = random.Random(seed)
        shares = {"jax.alpha": 0.01, "jax.beta": rng.uniform(0.1, 0.9), "jax.gamma": rng.uniform(0.6, 1.0)}
        calls = [*shares, *(f"jax.{rng.choice('abcdefgh')}{number}" for number in range(filler))]
        calls += ["jax.rival", "jax.culprit"] * (kind == "decoy")
        rng.shuffle(calls)
        size = rng.randrange(8, 12) if kind == "steep" else rng.randrange(300, 900)
        rounds = 10**9 if kind == "endless" else size
        source = f"import jax\nfor i in range({rounds}):\n" + "".join(f"    {call}(i)\n" for call in calls)
        return cls(source, shares, size, rng.uniform(45, 90), kind)

    @property
    def oracle(self) -> Oracle:
        if self.kind == "ratio":
            return SideRatio("run_time", RATIO)
        return Threshold("run_time" if self.kind == "endless" else "compile_time", THRESHOLD)

    def rounds(self, source: str) -> int:
        found = re.search(r"range\(([\d_]+)\)", source) or "range(n)" in source and re.search(r"n = ([\d_]+)", source)
        return int(found[1]) if found else 1

    def true_cost(self, source: str, side: str = "b") -> float:
        rounds = self.rounds(source)
        scale = 3.0 ** min(rounds - self.size, 50) if self.kind == "steep" else rounds / self.size
        share = math.prod(left for call, left in self.shares.items() if f"{call}(" not in source)
        if self.kind == "ratio":
            # Each essential call carries its share of the gap between the sides.
            return OVERHEAD / 100 + self.full_cost * scale * (0.1 + 0.9 * share * (side == "b"))
        return OVERHEAD + self.full_cost * share * scale * (self.kind != "cliff" or rounds >= self.size)

    def computations(self, source: str, cost: float) -> list[Computation]:
        if self.kind in ("ratio", "endless"):
            return [Computation("f", run_time=cost, compiles=1, runs=self.rounds(source))]
        culprit = Computation("f", xla_time=cost, compile_time=cost, compiles=1)
        if self.kind != "decoy":
            return [culprit]
        if "jax.beta(" not in source:
            culprit = replace(culprit, xla_time=0.0, trace_time=cost)
        rival = 0.6 * self.full_cost * self.rounds(source) / self.size
        found = {"jax.culprit(": culprit, "jax.rival(": replace(culprit, xla_time=rival, compile_time=rival)}
        return [
            replace(computation, stack=((PROGRAM_FILE, number),), columns=((0, 0),))
            for number, line in enumerate(source.split("\n"), 1)
            for call, computation in found.items()
            if call in line
        ]


class Simulation:
    """A pool of `width` workers and their trials. Tasks run at once, and count as done when their time has passed."""

    def __init__(self, world: World, seed: int = 0, noise: float = 0.0, width: int = 1) -> None:
        self.world, self.noise, self.width = world, noise, width
        self.trials: dict[str, Trial] = {}
        self._compiled: dict[tuple[object, ...], tuple[float, float]] = {}
        """For each module, its measured cost and since when that is known."""
        self._rng, self._clock = random.Random(seed), 0.0
        self._ends: dict[Future, float] = {}
        self._busy_until = self._taken_until = 0.0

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
        if repr(job) in self.trials:
            return self.trials[repr(job)]
        if re.search(r"for i in (?!range)", job.source):
            return Trial(Measurement(), START_UP, error="TypeError: 'int' object is not iterable")
        if self.world.kind == "deep" and self.world.rounds(job.source) > 1.2 * self.world.size:
            return self.trials.setdefault(repr(job), Trial(Measurement(), START_UP, error="RecursionError"))
        cost = self.world.true_cost(job.source, job.side) * self._rng.uniform(1 - self.noise, 1 + self.noise)
        cost *= SPIKE if self.noise and self._rng.random() < SPIKE_CHANCE else 1
        module = (self.world.rounds(job.source), *re.findall(r"jax\.\w+\(", job.source))
        known, since = self._compiled.get(module, (0.0, math.inf))
        is_credited = job.reuse_compiles and since <= self._clock
        cost = known if is_credited else cost
        enough = job.stop.enough if job.stop.enough and self.world.kind != "ratio" else math.inf
        stopped = Stopped.TIME if min(cost, enough) > job.time_limit else Stopped.ENOUGH if cost >= enough else None
        computations = self.world.computations(job.source, min(cost, enough, job.time_limit))
        metrics = {metric: sum(computation[metric] for computation in computations) for metric in METRICS}
        measurement = Measurement(metrics | {"idle_memory": 0.0, "executions": 0.0}, computations)
        seconds = min(metrics["wall_time"] - is_credited * metrics["xla_time"], job.time_limit)
        trial = Trial(measurement, seconds + START_UP, stopped=stopped)
        # As in the local executor, an exclusive trial waits for all that have begun, and later ones wait for it.
        self._clock = max(self._clock, self._busy_until if job.exclusive else self._taken_until) + trial.seconds
        self._busy_until = max(self._busy_until, self._clock)
        self._taken_until = self._clock if job.exclusive else self._taken_until
        if metrics["xla_time"] and not (stopped or job.alone):
            self._compiled.setdefault(module, (cost, self._clock))
        if stopped is not Stopped.TIME:
            self.trials[repr(job)] = trial
        return trial

    def reduction(self, budget: float = math.inf, may_grow: bool = True, state: State | None = None) -> Reduction:
        oracle, end = self.world.oracle, self.now() + budget
        first = [
            self.run(Job(self.world.source, side, original=True, stop=first_stop(oracle)))
            for side in "ba"[: 1 + oracle.needs.two_sides]
        ]
        claim = Claim.of(oracle, Sides(*(trial.measurement for trial in first)), None, bool(first[0].stopped), may_grow)
        trail = Trail(
            Bench(self.run, claim, Budget(self.now, end)), self, state or State(), lambda trail: None, Progress()
        )
        return Reduction(trail, Choices(keep_names=True), first[0].seconds)

    def reduce(self, budget: float = math.inf, may_grow: bool = True) -> Repro | None:
        reduction = self.reduction(budget, may_grow)
        try:
            search(reduction, Given.of(Program(self.world.source)))
        except NotReproduced:
            return None
        return reduction.finish()


def main() -> None:
    """The gain from more workers, where the slowdown exists only at full size."""
    print("workers  minutes  of which searching  trials")
    for width in (1, 4, 16):
        rows = []
        for seed in range(7):
            run = Simulation(World.random(seed, filler=60, kind="cliff"), seed, 0.1, width)
            reduction, started = run.reduction(), run.now()
            search(reduction, Given.of(Program(run.world.source)))
            searching = run.now() - started
            reduction.finish()
            rows.append((run.now() / 60, searching / 60, len(run.trials)))
        print("{:7}  {:7.1f}  {:18.1f}  {:6}".format(width, *map(statistics.median, zip(*rows, strict=True))))


if __name__ == "__main__":
    main()
