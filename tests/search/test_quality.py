"""Whole reductions of real programs under time and memory oracles, with exact costs in place of the clock."""

import textwrap
from dataclasses import replace

import pytest
from helpers import bench_for, program_of, write

from oracles.measurement import METRICS
from oracles.parse import parse
from reducer.program.size import count_tokens
from reducer.progress import Progress
from reducer.search.pool import Threads
from reducer.search.trail import State, Trail
from reducer.stages.closing import Choices
from reducer.stages.reduction import Given, Reduction
from reducer.stages.routes import search
from reducer.trials.trial import Job

# The costs are counted, so optimising the machine code would only take time.
pytestmark = pytest.mark.usefixtures("quick_compiles")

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
TRAINING = """
    import json
    import jax
    import jax.numpy as jnp

    class Block:
        def __init__(self, name):
            self.name = name

        def __call__(self, params, x):
            return x + jnp.tanh(x @ params[self.name]["w"] + params[self.name]["b"])

    class Trainer:
        def __init__(self, depth, width):
            self.blocks = [Block(f"block{i}") for i in range(depth // 4)]
            self.params = {b.name: {"w": jnp.eye(width), "b": jnp.zeros(width)} for b in self.blocks}

        def loss(self, params, x):
            for block in self.blocks:
                x = block(params, x)
            return (x**2).mean()

        def step(self, params, x):
            return jax.tree.map(lambda p, g: p - g, params, jax.grad(self.loss)(params, x))

    trainer = Trainer(**json.load(open("config.json")))
    jax.jit(trainer.step)(trainer.params, jnp.ones((8, 16)))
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


def reduced(run_trial, cache, source, oracle, lifting):
    """The confirmed repro, and the number of trials."""
    focus, trials = parse(oracle).needs.focus, {}

    def run(job):
        key = (job.source, job.observe, job.alone, job.lift)
        if key not in trials:
            setup = {"focus": focus, "await_every_run": focus == "run_time", "compile_cache": cache}
            lift = {"lift": True, "stop": job.stop} if job.lift else {}
            trial = run_trial(job.source, setup, observe=job.observe, alone=job.alone, reuse_compiles=True, **lift)
            computations = list(map(exact, trial.measurement.computations))
            metrics = {metric: sum(c[metric] for c in computations) for metric in METRICS} | {"idle_memory": 0}
            measurement = replace(trial.measurement, metrics=metrics, computations=computations)
            trials[key] = replace(trial, measurement=measurement, seconds=metrics["wall_time"] + 30)
        return trials[key]

    original = Job(textwrap.dedent(source))
    bench = bench_for(oracle, run(original).measurement, run)
    reduction = Reduction(Trail(bench, Threads(1), State(), lambda trail: None, Progress()), Choices(), 20)
    search(reduction, Given(lambda: [program_of(source)], original.source, original if lifting else None))
    repro = reduction.finish()
    print(repro.confirmed.text, count_tokens(repro.confirmed.text), len(trials))
    assert bool(repro.step.lifted_from) == lifting
    assert repro.confirmed.value, "it found the size that drives the cost"
    return repro.confirmed.text, len(trials)


@pytest.mark.parametrize(
    "source, oracle, lifting, kept, most_tokens, most_trials",
    [
        (UNROLLED, "compile_time>4", False, ("jit", "for "), 70, 65),
        (COPYING, "run_time>2", False, ("jit", "for "), 90, 70),
        (BROADCASTING, "peak_memory>900MB", False, ("jit", "sort"), 80, 75),
        (TRAINING, "compile_time>4", True, ("jit", "for ", "grad("), 100, 190),
        (COPYING, "run_time>2", True, ("jit", "for "), 90, 70),
    ],
    ids=["operations", "calls", "buffers", "a training step, lifted", "calls, lifted"],
)
def test_a_reduction_is_small_and_takes_few_trials(
    run_trial, project, tmp_path, source, oracle, lifting, kept, most_tokens, most_trials
):
    write(project, {"config.json": '{"depth": 60, "width": 16}'})
    text, trials = reduced(run_trial, tmp_path / "compiles", source, oracle, lifting)
    assert all(word in text for word in kept) and "open(" not in text and "class " not in text
    assert count_tokens(text) <= most_tokens and trials <= most_trials
