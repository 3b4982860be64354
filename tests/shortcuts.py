"""Ways to make a whole command cheap, each for the tests that are not about what it leaves out.

Each takes a `MonkeyPatch`. conftest.py has them as fixtures, and `Commands.run` takes them for a process of its own.
"""

from dataclasses import replace

from servers import Servers

from reducer.passes import TIDYING, control_flow, statements
from reducer.stages import reduction
from reducer.trials import local
from reducer.trials.local import LocalExecutor
from reducer.trials.worker import Worker

# With these, a small function compiles in half the time.
UNOPTIMISED = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}
UNOPTIMISED_FLAGS = " ".join(f"--{name}={str(value).lower()}" for name, value in UNOPTIMISED.items())


def fork_trials(patch, servers=None, keeps_first_runs=False):
    """Only a fresh first run tells which packages the program imports."""
    run = LocalExecutor.run

    def in_a_fork(executor, job):
        return run(executor, job if keeps_first_runs and job.original else replace(job, fresh=False))

    patch.setattr(LocalExecutor, "run", in_a_fork)
    patch.setattr(local, "Worker", (servers or Servers()).lend)


def keep_few_passes(patch):
    patch.setattr(reduction, "PASSES", (*TIDYING, statements.drop_statements, control_flow.unwrap_control_flow))


def add_xla_flags(patch, flags):
    """Behind the tool's back, so that no report has them. A trial that has flags of its own keeps those."""
    run = Worker.run

    def with_flags(worker, job):
        return run(worker, job | {"variables": {"XLA_FLAGS": flags} | job["variables"]})

    patch.setattr(Worker, "run", with_flags)
