from dataclasses import replace
from types import SimpleNamespace

from helpers import bench_for, measurement, program_of

from oracles import Sides
from reducer import deadline
from reducer.claim.runs import Run
from reducer.progress import Progress
from reducer.report import findings
from reducer.stages.confirming import Confirmed
from reducer.trials import releases
from reducer.trials.local import LocalExecutor
from reducer.trials.trial import Trial
from reducer.workflows import versions


def repro_with(slow):
    program = program_of("x = 1")
    return SimpleNamespace(confirmed=Confirmed(program.source, program, (Run(program, Trial(slow, 1.0), Sides(slow)),)))


def test_a_release_that_fell_back_to_the_cpu_is_no_cure(warm_executor, monkeypatch):
    def run(executor, job):
        on_cpu = executor.setup.sides["b"].python == "newest"
        metrics, platform = {"compile_time": 1.0 if on_cpu else 9.0}, "cpu" if on_cpu else "gpu"
        return {"seconds": 1.0, "stderr": "", "metrics": metrics, "platform": platform}

    monkeypatch.setattr(LocalExecutor, "run", run)
    monkeypatch.setattr(releases, "releases", lambda: iter(["9.0"]))
    monkeypatch.setattr(releases, "build", lambda *given: "newest")
    slow = replace(measurement(compile_time=9.0), platform="gpu")
    bench = bench_for("compile_time>5", slow, None)
    rows = versions.try_others(warm_executor.setup, bench, repro_with(slow), Progress())
    assert rows[1] == {"change": "jax==9.0", "problem": "it ran on the CPU, and not on the GPU"}


def test_flags_are_tried_until_the_deadline_and_what_was_measured_is_kept(warm_executor, monkeypatch):
    def run(executor, job):
        limits.append(job.time_limit)
        is_cured = executor.setup.sides["b"].variables.get("XLA_FLAGS") == versions.NO_FOLDING
        return {"seconds": 1.0, "stderr": "", "metrics": {"compile_time": 1.0 if is_cured else 9.0}}

    def endless_install():
        raise deadline.OutOfTime

    monkeypatch.setattr(LocalExecutor, "run", run)
    monkeypatch.setattr(releases, "releases", endless_install)
    limits, slow = [], measurement(compile_time=9.0)
    repro = repro_with(slow)
    with deadline.within(lambda: 15.0 - 10 * len(limits)):
        rows = versions.try_others(warm_executor.setup, bench_for("compile_time>5", slow, None), repro, Progress())
    assert limits == [15.0, 5.0]
    assert [row.get("problem") or row["still_slow"] for row in rows] == [
        True,
        versions.NO_TIME,
        False,
        versions.NO_TIME,
    ]
    assert "no longer slow" in "".join(
        findings.other_versions({"unit": "compile_time", "explanation": {"versions": rows}})
    )
