"""Whole reductions of real programs under time and memory oracles, with exact costs in place of the clock."""

import textwrap
from dataclasses import replace

import pytest
from helpers import door_for, program_of, write

from oracles.measurement import METRICS
from oracles.parse import parse
from reducer.program.size import count_tokens
from reducer.progress import Progress
from reducer.search.closing import Choices
from reducer.search.pool import Threads
from reducer.search.reduction import Reduction
from reducer.search.trail import State, Trail
from reducer.trials.trial import Job

UNROLLED = """
    import json
    import jax
    import jax.numpy as jnp

    config = json.load(open("config.json"))

    def layer(x, w):
        return jnp.tanh(x * w) + jnp.cos(x)

    @jax.jit
    def model(x):
        weights = jnp.ones(2 * config["depth"] + 1)
        for i in range(config["depth"]):
            x = layer(x, weights[2 * i])
        return x

    print(model(jnp.ones(config["width"])))
"""
COPYING = """
    import jax
    import jax.numpy as jnp

    push = jax.jit(lambda store, i: store.at[i].set(1.0))
    score = jax.jit(lambda x: (x * x).sum())
    store = jnp.zeros((5000, 8))
    for step in range(200):
        store = push(store, step)
        print(score(store[step]))
"""
BROADCASTING = """
    import jax
    import jax.numpy as jnp

    def loss(x, scale):
        gaps = jnp.sort(x[:, None] - jnp.arange(100.0), axis=0)
        return gaps[3].sum() + jnp.exp(scale).sum()

    print(jax.jit(loss)(jnp.ones(4000), jnp.ones(7)))
"""


def exact(computation):
    """An operation compiles in 20 ms, a run writes 10 MB a second, and a buffer is a thousand times its size."""
    xla = 0.02 * sum(computation.inlined.values())
    times = {"xla_time": xla, "compile_time": xla, "run_time": computation.runs * computation.output_bytes / 1e7}
    buffers = {name: 1000 * getattr(computation, name) for name in ("temp_bytes", "output_bytes", "input_bytes")}
    return replace(computation, trace_time=0, lower_time=0, pass_times={}, operation_times={}, **times, **buffers)


@pytest.mark.parametrize(
    "source, oracle, kept, most_tokens, most_trials",
    [
        (UNROLLED, "compile_time>4", ("jit", "for "), 70, 65),
        (COPYING, "run_time>2", ("jit", "for "), 90, 70),
        (BROADCASTING, "peak_memory>900MB", ("jit", "sort"), 80, 75),
    ],
    ids=["operations", "calls", "buffers"],
)
def test_a_reduction_is_small_and_takes_few_trials(run_trial, project, source, oracle, kept, most_tokens, most_trials):
    write(project, {"config.json": '{"depth": 60, "width": 16}'})
    focus, trials = parse(oracle).needs.focus, {}

    def run(job):
        key = (job.source, job.observe, job.alone)
        if key not in trials:
            setup = {"focus": focus, "await_every_run": focus == "run_time"}
            trial = run_trial(job.source, setup, observe=job.observe, alone=job.alone)
            computations = list(map(exact, trial.measurement.computations))
            metrics = {metric: sum(c[metric] for c in computations) for metric in METRICS} | {"idle_memory": 0}
            measurement = replace(trial.measurement, metrics=metrics, computations=computations)
            trials[key] = replace(trial, measurement=measurement, seconds=metrics["wall_time"] + 30)
        return trials[key]

    door = door_for(oracle, run(Job(textwrap.dedent(source))).measurement, run)
    reduction = Reduction(Trail(door, Threads(1), State(), lambda trail: None, Progress()), Choices(), 20)
    reduction.search(program_of(source), textwrap.dedent(source))
    confirmed = reduction.finish().confirmed
    print(confirmed.text, count_tokens(confirmed.text), len(trials))
    assert all(word in confirmed.text for word in kept) and "open(" not in confirmed.text
    assert confirmed.value, "it found the size that drives the cost"
    assert count_tokens(confirmed.text) <= most_tokens and len(trials) <= most_trials
