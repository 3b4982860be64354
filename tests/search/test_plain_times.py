"""Watching a program slows it, which must neither confirm a repro nor count against a patch. Trials are made up."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import bench_for, candidate, measurement, program_of

from oracles import Computation, Sides
from oracles.parse import parse
from reducer.claim.candidate import Final
from reducer.claim.noise import CONFIRMATION
from reducer.program.entry import read_entry
from reducer.trials.trial import Job, Stopped, Trial
from reducer.workflows.baseline import Baseline
from reducer.workflows.patch_runs import PatchRuns

ORACLE = "wall_time>2"


def taking(seconds, **fields):
    """Many quick calls, which watching slows most."""
    python = Computation("", python_time=seconds)
    return Trial(replace(measurement(wall_time=seconds, executions=10**5), python=[python]), seconds, **fields)


@pytest.mark.parametrize(
    "plain, is_confirmed", [(taking(8.0), True), (taking(1.0), False), (taking(8.0, stopped=Stopped.TIME), False)]
)
def test_only_a_confirmation_pays_for_a_plain_run_and_it_goes_by_that(plain, is_confirmed):
    def run(job):
        jobs.append(job)
        return plain if job.plain else taking(9.0)

    jobs, program, bench = [], program_of("x = 1"), bench_for(ORACLE, taking(9.0).measurement, run)
    assert bench.ruling_on(candidate(program)).accepted and not any(job.plain for job in jobs)
    assert bench.ruling_on(candidate(program, proof=CONFIRMATION, final=Final(program.source))).accepted == is_confirmed


def test_a_patched_program_has_the_time_of_plain_python(project):
    Path("m.py").write_text("x = 1\n")
    first, subject = taking(9.0), SimpleNamespace(entry=read_entry("m.py", ()), args=())
    baseline = Baseline(parse(ORACLE), Sides(first.measurement), [first], Job("x = 1\n"))
    runner = SimpleNamespace(run=lambda job: taking(1.0 if job.plain else 5.0))
    patched = PatchRuns(subject, baseline, {}, runner, project).sides({str(subject.entry.path): "x = 2\n"})
    assert patched.b["wall_time"] == 1.0
