"""What triage makes of a program's runs, from made-up trials."""

import json
from types import SimpleNamespace

import pytest
from helpers import write

from oracles.measurement import METRICS
from reducer.errors import ReduceError
from reducer.gate import stored, unseen
from reducer.gate.figures import OF_A_FUNCTION
from reducer.progress import Progress
from reducer.report import leaks
from reducer.trials.deaths import KILLED
from reducer.trials.local import LocalExecutor
from reducer.workflows import baseline, checking, gating, triaging
from reducer.workflows.options import Options
from reducer.workflows.subject import prepare
from reducer.workflows.triage_config import read_config

RATIO = 'a = "SIDE=a"'
BASELINE = 'baseline = "base.json"'


def function(name, **fields):
    place = {"name": name, "defined_in": "m.py", "distinction": "", "eager": False, "called_at": ("m.py", 1)}
    costs = dict.fromkeys(OF_A_FUNCTION, 0.0) | {"compiles": 1, "lower_time": 0.01, "compile_time": 0.05, "runs": 1}
    return place | costs | fields


def ran(*functions, python=0.0, plain=None, metrics=None, **details):
    """A trial as an executor gives it. `plain` is its wall time when nothing watches."""
    totals = {metric: sum(each[metric] for each in functions) for metric in OF_A_FUNCTION}
    totals |= {"peak_memory": 2e8 + totals["peak_memory"], "idle_memory": 2e8}
    totals["executions"] = sum(each["runs"] for each in functions)
    totals["wall_time"] = totals["compile_time"] + totals["run_time"] + python
    found = {"metrics": totals | (metrics or {}), "functions": functions, "platform": "cpu", "plain": plain}
    return found | {"seconds": 1.0, "error": None, "stopped": None, "ends_with": ""} | details


@pytest.fixture
def machine(project, monkeypatch):
    """Answers each job with the next trial of its side, the last one for ever. It keeps the jobs."""
    write(project, {"m.py": "import jax"})
    state = SimpleNamespace(b=[], a=[], jobs=[])

    def run(self, job):
        state.jobs.append(job)
        trials = getattr(state, job.side)
        raw = trials[min(job.repeat, len(trials) - 1)]
        if job.plain and raw["plain"] == "stopped":
            return raw | {"stopped": "time"}
        return raw | {"metrics": raw["metrics"] | {"wall_time": raw["plain"]}} if job.plain and raw["plain"] else raw

    monkeypatch.setattr(LocalExecutor, "run", run)
    return state


@pytest.fixture
def gate(machine, project):
    def check(config, b, a=None, known=()):
        machine.b, machine.a = (side if isinstance(side, list) else [side] for side in (b, a))
        write(project, {"t.toml": f"programs = ['m.py']\nknown = {json.dumps(list(known))}\n{config}"})
        read = read_config("t.toml", {})
        (entry,), allowance = read.programs, gating.Allowance(60, float("inf"))
        if read.baseline and a:
            machine.b, now = machine.a, machine.b
            read.baseline.write_text(stored.as_text({"m.py": gating.figures_to_store(entry, allowance)}))
            machine.b = now
        return gating.check(entry, "m.py", stored.read(read.baseline) if read.baseline else None, allowance)

    return check


START_UP = function("init", compile_time=20.0, compiles=100)
FINE = ran(START_UP, function("step", run_time=0.2))


@pytest.mark.parametrize("side_a", [RATIO, BASELINE])
@pytest.mark.parametrize(
    "worse",
    [
        function("step", run_time=0.2, compile_time=2.0, called_at=("m.py", 70)),
        function("step", run_time=0.7),
        function("step", run_time=0.2, compiles=8),
        function("step", run_time=0.2, peak_memory=1e8),
        function("renamed", run_time=0.7),
        function("step", run_time=0.7, distinction="<lambda> another text"),
    ],
)
def test_start_up_hides_no_function_that_regressed(gate, side_a, worse):
    finding = gate(side_a, ran(START_UP, worse), FINE)
    assert finding.status == "slow" and finding.where.startswith(worse["name"]) and "one function" in finding.message


def test_one_function_of_two_forms_is_reduced_under_its_ratio_and_not_against_a_threshold(gate):
    options = gate('a = "args:--old"', ran(START_UP, function("step", run_time=0.2, compiles=8)), FINE).options
    assert (options.oracle, options.a, options.in_one_function) == ("b.compiles/a.compiles>2", ("args:--old",), True)


@pytest.mark.parametrize(
    "after",
    [
        [START_UP | {"name": "setup"}, function("step", run_time=0.2)],
        [START_UP | {"defined_in": "moved.py"}, function("step", run_time=0.2)],
        [function("step", run_time=0.2, compile_time=20.0, compiles=100)],
        [START_UP, function("step", run_time=0.2, compile_time=0.2)],
        [START_UP, function("step", run_time=0.2), function("added", compile_time=3.0)],
        [START_UP, function("renamed", run_time=0.2), function("added", compile_time=3.0)],
    ],
    ids=["renamed", "moved", "merged", "jitter", "added", "renamed and added"],
)
def test_an_edit_that_slows_nothing_is_no_regression(gate, after):
    assert gate(RATIO, ran(*after), FINE).status == "ok"


def test_one_unlucky_run_is_no_regression_and_a_clear_pass_is_measured_once(gate, machine):
    assert gate(RATIO, FINE, FINE).status == "ok" and not any(job.repeat for job in machine.jobs)
    assert gate(RATIO, [ran(START_UP, function("step", run_time=3.0)), FINE], FINE).status == "ok"


def test_a_negligible_time_does_not_hide_another_metric(gate):
    assert (
        gate(RATIO, ran(function("f", compiles=3), python=0.04), ran(function("f", compile_time=0.01))).status == "slow"
    )


@pytest.mark.parametrize("seconds, status", [(3.97, "ok"), (3.99, "slow")])
def test_a_stored_figure_is_not_rounded(gate, seconds, status):
    before, now = (ran(function("f", compile_time=each)) for each in (1.99, seconds))
    assert gate(BASELINE, now, before).status == status


@pytest.mark.parametrize("side_a", [RATIO, BASELINE])
def test_wall_times_are_compared_as_plain_python_has_them(gate, side_a):
    calls = function("step", runs=40_000, run_time=0.5)
    finding = gate(side_a, ran(calls, python=4.75, plain=1.2), ran(calls, python=4.0, plain=0.3))
    assert finding.status == "slow" and "wall_time" in finding.message


def test_check_shows_no_more_run_time_than_plain_python_takes(machine):
    machine.b = [ran(function("step", runs=40_000, run_time=0.5), python=4.0, plain=0.35)]
    result = checking.check_program(Options("m.py", "wall_time>1 and run_time>0.1"), Progress()).result
    assert result["status"] == "not_slow"
    assert (result["before"]["b"]["wall_time"], result["before"]["b"]["run_time"]) == (0.35, 0.3)


def test_each_culprit_must_be_known_and_so_must_what_many_small_ones_add_up_to(gate, machine):
    large = [function(f"f{i}", compiles=100 - i) for i in range(12)]
    known = []
    while (finding := gate('oracle = "compiles>10"', ran(*large), known=known)).status == "slow":
        known.append(finding.culprit)
    assert finding.status == "known" and len(known) == 12 and machine.jobs[-1].stop.enough is None
    small = [function(f"g{i}", compiles=3) for i in range(4)]
    finding = gate('oracle = "compiles>10"', ran(*large, *small), known=known)
    assert finding.status == "slow" and finding.options is None and "another function" in finding.problem


def test_a_known_recompile_accepts_its_time_and_nothing_else(gate):
    before, recompiling = ran(function("f", run_time=0.2)), function("f", run_time=0.2, compiles=60, compile_time=2.0)
    known = [gate(RATIO, ran(recompiling), before).culprit]
    assert gate(RATIO, ran(recompiling, python=0.2), before, known).status == "known"
    assert gate(RATIO, ran(recompiling | {"run_time": 1.0}), before, known).status == "slow"
    assert gate(RATIO, ran(recompiling, python=3.0), before, known).where == "outside its compiled functions"


def test_an_id_in_a_programs_table_accepts_only_that_culprit(project):
    programs = '[{path = "a.py", known = "0123abcd"}, {path = "b.py", known = "until the next release"}]'
    write(project, {"t.toml": f'oracle = "compiles>1"\nprograms = {programs}'})
    assert [(e.known, e.known_ids) for e in read_config("t.toml", {}).programs] == [(False, ("0123abcd",)), (True, ())]


@pytest.mark.parametrize(
    "config, b, a, why",
    [
        ('oracle = "compiles>4"', ran(function("f"), has_workers=True), None, "child processes"),
        (RATIO, ran(function("f"), has_working_forks=True), FINE, "child processes"),
        ('oracle = "compiles>4"', ran(), None, "nothing with JAX"),
        ('oracle = "run_time>4"', ran(function("f", runs=0)), None, "ran no computation"),
        ('oracle = "run_time>4"', ran(function("f"), unmeasured=["run_time"]), None, "cannot be measured"),
        ('oracle = "memory_growth>1MB"', ran(function("f"), metrics={"memory_growth": 0}), None, "no loop"),
        ('oracle = "compiles>4"', ran(function("f"), stopped="grace"), None, "before its end"),
        (RATIO, FINE | {"stopped": "time"}, FINE, "share of the budget, 60 s"),
        (RATIO, FINE, ran(function("step"), stopped="time"), "share of the budget, 60 s"),
        (RATIO, *[ran(function("f", runs=9999), python=1, plain="stopped")] * 2, "no time to measure its wall time"),
        (BASELINE, FINE, FINE | {"platform": "gpu"}, "measured on gpu, and this run on cpu"),
    ],
)
def test_what_was_not_seen_is_an_error_that_strict_may_show(gate, config, b, a, why):
    finding = gate(config, b, a)
    assert finding.status == "error" and why in finding.message
    assert not leaks.find({"summary.md": finding.message.encode()}, leaks.Private.of([finding.message], ()))


@pytest.mark.parametrize("config", ['oracle = "wall_time>4"', 'oracle = "compiles>4"\nallow-children = true'])
def test_children_are_fine_for_a_clock_or_if_the_user_says_so(gate, config):
    assert gate(config, ran(function("f"), has_workers=True)).status == "ok"


def test_a_known_fault_that_ends_the_run_does_not_pass_for_the_rest(gate):
    failing = ran(function("f"), fault={"what": "TypeError", "where": "add"}, ends_with="TypeError")
    known = [gate('oracle = "error"', failing).culprit]
    assert "rest of the program" in gate('oracle = "error"', failing, known=known).message


def test_a_known_mismatch_hides_no_later_one(gate):
    def giving(**outputs):
        def result(name, value):
            sample = {"shape": [1], "epsilon": 1e-7, "values": [value]}
            return {"culprit": {"name": name, "stack": [], "defined_in": "m.py"}, "outputs": [sample]}

        return ran(function("f"), compared=[result(*item) for item in outputs.items()])

    config, before = f'{RATIO}\noracle = "mismatch"', giving(f=1.0, g=1.0)
    known = [gate(config, giving(f=2.0, g=1.0), before).culprit]
    assert [gate(config, giving(f=2.0, g=g), before, known).status for g in (1.0, 2.0)] == ["known", "slow"]


def test_a_known_nan_hides_no_other(gate):
    log, sqrt = ({"name": name, "stack": [], "defined_in": "m.py"} for name in ("log", "sqrt"))
    one = ran(function("f"), fault={"what": "log", "culprit": log}, other_origins=[log])
    config, both = 'oracle = "nan"', one | {"other_origins": [log, sqrt]}
    known = [gate(config, one).culprit]
    assert gate(config, one, known=known).status == "known"
    assert (later := gate(config, both, known=known)).status == "slow" and later.options is None
    assert gate(config, both, known=[*known, later.culprit]).status == "known"


@pytest.mark.parametrize("stopped", ["time", "enough", "grace"])
def test_sides_that_agree_as_far_as_they_ran_are_not_ok(gate, stopped):
    sample = {"shape": [1], "epsilon": 1e-7, "values": [1.0]}
    whole = ran(function("f"), compared=[{"culprit": {"name": "f", "stack": []}, "outputs": [sample]}])
    config = f'{RATIO}\noracle = "mismatch"'
    assert [gate(config, b, whole).status for b in (whole, whole | {"stopped": stopped})] == ["ok", "error"]


def test_a_function_that_was_split_is_compared_with_what_it_was(gate):
    after = ran(START_UP, function("train_step", run_time=0.2, compiles=30), function("eval_step"))
    assert gate(RATIO, after, FINE).where.startswith("train_step")


def test_a_figure_of_nan_is_an_error(gate, project):
    plugin = (
        "from oracles import *\nclass Odd(Oracle):\n    def judge(self, sides): return Verdict.above(float('nan'), 1)"
    )
    write(project, {"odd.py": plugin})
    assert "NaN" in gate('oracle = "odd.py:Odd"', FINE).message


def format_1(project, name="m.py", **figures):
    totals = dict.fromkeys(METRICS, 0.05) | {"compiles": 1, "peak_memory": 2e8} | figures
    (project / "base.json").write_text(json.dumps({"format": 1, "programs": {name: totals}}))


def test_a_baseline_of_format_1_is_trusted_only_as_far_as_it_cannot_be_inflated(gate, project):
    format_1(project, wall_time=5.0, run_time=1.7)
    assert "inflated" in gate(BASELINE, ran(function("f"), python=1.0)).message
    assert gate(BASELINE, ran(function("f", compiles=9))).status == "slow"
    assert gate(f'{BASELINE}\noracle = "b.compiles/a.compiles>2"', ran(function("f"), python=1.0)).status == "ok"
    format_1(project, wall_time=5.1, run_time=5.0)
    finding = gate(BASELINE, ran(function("f", run_time=5.5)))
    assert finding.status == "ok" and "format 1" in finding.message


@pytest.mark.parametrize(
    "stored_as, why", [({"name": "other.py"}, "not have"), ({"run_time": float("nan")}, "no number")]
)
def test_a_baseline_without_the_programs_figures_is_refused(gate, project, stored_as, why):
    format_1(project, **stored_as)
    with pytest.raises(ReduceError, match=why):
        gate(BASELINE, FINE)


def test_figures_of_unseen_work_are_not_stored(machine, project):
    machine.b = [ran(function("f"), has_workers=True)]
    write(project, {"t.toml": f"programs = ['m.py']\n{BASELINE}"})
    (entry,) = read_config("t.toml", {}).programs
    assert gating.figures_to_store(entry, gating.Allowance(60, float("inf"))) == unseen.CHILDREN


def test_saving_a_baseline_keeps_to_the_budget(project):
    write(project, {"t.toml": f"programs = ['m.py']\nbudget = 0.001\n{BASELINE}"})
    with pytest.raises(ReduceError, match="budget ran out"):
        triaging.triage("t.toml", {}, True, Progress())


def test_all_runs_of_a_check_share_its_budget(machine, monkeypatch):
    """Each run takes all that it is given, and the figure is so near the threshold that more would be welcome."""
    machine.b, machine.a = [ran(function("f", compile_time=2.02))], [ran(function("f", compile_time=1.0))]
    clock = SimpleNamespace(monotonic=lambda: 1 + sum(job.time_limit for job in machine.jobs))
    for module in (baseline, checking):
        monkeypatch.setattr(module, "time", clock)
    checking.check_program(Options("m.py", "b.compile_time/a.compile_time>2", a=("SIDE=a",), budget="30"), Progress())
    assert [(job.side, job.time_limit) for job in machine.jobs] == [("b", 15), ("a", 15)]


@pytest.mark.parametrize(
    "ending, is_a_check", [("raise ValueError('bad')", True), ("assert 0", True), ("int('x')", False)]
)
def test_a_programs_own_raise_gets_the_advice_for_an_assertion(run_trial, project, ending, is_a_check):
    write(project, {"m.py": ending})
    with pytest.raises(ReduceError) as refusal:
        baseline.checked(run_trial(ending), prepare(Options("m.py", "compiles>4"), Progress()), "b")
    assert ("--oracle nan" in str(refusal.value)) == is_a_check


@pytest.mark.parametrize("limit", KILLED)
def test_a_limit_of_the_tool_is_named_and_the_program_is_not_blamed(machine, limit):
    machine.b = [{"seconds": 1.0, "error": KILLED[limit], "stopped": "time" if limit == "time" else None}]
    with pytest.raises(ReduceError) as refusal:
        checking.check_program(Options("m.py", "compiles>4"), Progress())
    assert KILLED[limit] in str(refusal.value) and "plain python" not in str(refusal.value)
