import contextlib
import io
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from unittest import mock

import pytest

from oracles import Computation, Measurement, Sides
from oracles.measurement import METRICS
from oracles.parse import parse
from reducer.claim.candidate import Candidate, Seen, Step
from reducer.claim.claim import Claim
from reducer.cli.main import main
from reducer.program.canonical import canonicalize
from reducer.program.program import Program
from reducer.search.bench import Bench
from reducer.search.budget import Budget
from reducer.trials.trial import Inquiry

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-c", "from reducer.cli.main import main; main()"]

# Slow by an exact measure: `scale` is compiled once for each value of a static argument.
RECOMPILING = '''
"""Zanzibar pricing."""
import jax
from functools import partial

TOKEN = "quetzal-4471"

def unused_walrus(x):
    return x + 1

@partial(jax.jit, static_argnums=1)
def scale_ledger(amount, haircut):
    return amount * haircut + 3

for quarter in range(8):
    print(TOKEN, scale_ledger(2.0, quarter))
'''


def program_of(source, **fields):
    return Program(canonicalize(textwrap.dedent(source))[0], **fields)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text), encoding="utf-8")


def cli(folder, *words):
    """The command, in this process, which has imported the tool already."""
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
    on_term = signal.getsignal(signal.SIGTERM)
    try:
        with (
            contextlib.chdir(folder),
            mock.patch.multiple(sys, argv=["reduce", *map(str, words)], stdout=streams[0], stderr=streams[1]),
            pytest.raises(SystemExit) as ended,
        ):
            main()
    finally:
        signal.signal(signal.SIGTERM, on_term)
    return subprocess.CompletedProcess(words, ended.value.code, *(s.buffer.getvalue().decode() for s in streams))


def measurement(*computations, calls=None, **metrics):
    """Totals are those of the computations unless they are given."""
    totals = {metric: sum(computation[metric] for computation in computations) for metric in METRICS}
    return Measurement(totals | {"idle_memory": 0.0, "executions": 0} | metrics, computations, calls or {})


def bench_for(oracle, original, run, finding=None):
    """`run` takes a job and gives a trial."""
    original = original if isinstance(original, Sides) else Sides(original)
    claim, inquiry = Claim.of(parse(oracle), original, finding), Inquiry(True, True, 0, "", "")
    return Bench(run, claim, Budget(time.monotonic), inquiry)


def candidate(program="x\n", scale=None, before="", seen=None, **fields):
    """One that follows a step of the same size, which has the source `before`."""
    program = Program(program) if isinstance(program, str) else program
    return Candidate(program, Step(Program(before), scale, seen or Seen()), scale, **fields)


def compiled(xla=0.0, trace=0.0, **fields):
    return Computation(
        "f", **{"compiles": 1, "xla_time": xla, "trace_time": trace, "compile_time": xla + trace} | fields
    )
