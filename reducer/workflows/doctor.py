"""`reduce doctor`: a few tiny trials that show what works on this machine and its devices."""

import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from oracles.gauges.base import TIMING_NOISE
from oracles.units import show
from reducer.probe.sandbox import landlock_version
from reducer.progress import Progress
from reducer.trials import environment
from reducer.trials.local import LocalExecutor
from reducer.trials.trial import Job, Trial
from reducer.workflows.options import Options
from reducer.workflows.subject import prepare

HEADER = "import jax\nimport jax.numpy as jnp\n"
WORK = HEADER + "f = jax.jit(lambda x: jnp.tanh(x @ x))\nx = jnp.ones((500, 500))\nfor _ in range(30):\n    f(x)\n"
BYTES = 200_000_000
ALLOCATION = HEADER + f"(jnp.arange({BYTES // 4}) + 1).block_until_ready()\n"
COLLECTIVE = (
    HEADER + "jax.pmap(lambda x: jax.lax.psum(x, 'i'), 'i')(jnp.ones(jax.local_device_count())).block_until_ready()\n"
)
REPEATS, SECONDS = 5, 120.0
Run = Callable[..., Trial]


class Finding(NamedTuple):
    check: str
    works: bool
    details: str


def examine(options: Options, progress: Progress) -> Iterator[Finding]:
    with TemporaryDirectory(prefix="reduce-") as name:
        folder = Path(name).resolve()
        (program := folder / "project" / "program.py").parent.mkdir()
        program.write_text(WORK)
        oracle = "b.run_time/a.run_time>2" if options.a else "run_time>1"
        subject = replace(prepare(replace(options, program=str(program), oracle=oracle), progress), cwd=program.parent)
        executor = LocalExecutor(subject.setup(subject.oracle))

        def run(source: str, **job: object) -> Trial:
            return Trial.from_json(executor.run(replace(Job(source, time_limit=SECONDS), **job)))  # type: ignore[arg-type]

        try:
            first = run(WORK, fresh=True)
            yield Finding("fresh process", _ran(first), _about(first, subject.sides["b"].python))
            if fell_back := first.details.get("fell_back"):
                yield Finding("accelerator", False, fell_back)
            if _ran(first):
                yield from _on_side_b(run, first, folder / "outside")
            if options.a:
                other = run(WORK, fresh=True, side="a")
                is_alike = _ran(other) and other.measurement.platform == first.measurement.platform
                yield Finding("side A, on the same platform", is_alike, _about(other, subject.sides["a"].python))
        finally:
            executor.close()


def _on_side_b(run: Run, first: Trial, outside: Path) -> Iterator[Finding]:
    forks = [run(WORK, repeat=repeat) for repeat in range(REPEATS)]
    is_alike = all(_ran(fork) and fork.measurement.platform == first.measurement.platform for fork in forks)
    yield Finding(
        "fork",
        is_alike,
        _problem(forks[0]) or f"a trial takes {forks[-1].seconds:.1f} s, a fresh process {first.seconds:.1f} s",
    )
    times = [fork.measurement["run_time"] for fork in forks if _ran(fork) and fork.measurement["run_time"]]
    noise = statistics.stdev(map(math.log, times)) if len(times) > 1 else math.inf
    spread = f"{len(times)} runs of {show(statistics.median(times), 'time')} differ by {noise:.0%}" if times[1:] else ""
    yield Finding(
        "timing", noise < 3 * TIMING_NOISE, spread or " ".join(first.details["warnings"]) or "no run was seen"
    )
    held = run(ALLOCATION)
    seen = held.measurement["peak_memory"] - held.measurement["idle_memory"] if _ran(held) else 0.0
    yield Finding(
        "memory", seen >= BYTES, _problem(held) or f"with an array of 200 MB, the peak is {show(seen, 'peak_memory')}"
    )
    if first.details["devices"] > 1:
        summed = run(COLLECTIVE)
        yield Finding(
            "collectives", _ran(summed), _problem(summed) or f"a sum over {first.details['devices']} devices ran"
        )
    run(f"open({str(outside)!r}, 'w')")
    yield Finding("sandbox, for Python", not outside.exists(), f"a write outside the scratch copy {_outcome(outside)}")
    if version := landlock_version():
        run(f"import ctypes\nctypes.CDLL(None).creat({bytes(outside)!r}, 0o600)")
    details = (
        f"the same write {_outcome(outside)} (Landlock ABI {version})" if version else "this system has no Landlock"
    )
    yield Finding("sandbox, for native code", bool(version) and not outside.exists(), details)


def _outcome(of_a_write_to: Path) -> str:
    return "went through" if of_a_write_to.exists() else "was stopped"


def _ran(trial: Trial) -> bool:
    return not _problem(trial)


def _problem(trial: Trial) -> str:
    problem = trial.error or f"it did not end in {SECONDS:.0f} s" * bool(trial.stopped)
    return "; ".join(
        filter(None, [problem.strip().rpartition("\n")[2], *(problem and trial.details.get("refused", ()))])
    )


def _about(trial: Trial, python: str) -> str:
    found, details = environment.inspect(python), trial.details
    about = f"Python {found.python}, jax {found.versions['jax']}"
    if problem := _problem(trial):
        return f"{about}: {problem}"
    return " ".join(f"{about}, {details['devices']} x {details['device']} {details['runtime']}".split())
