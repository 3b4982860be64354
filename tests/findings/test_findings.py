"""Weighing, comparing and wording findings, from made-up studies."""

import pytest
from helpers import measurement

from oracles import Call, Sides
from oracles.builtin import CallRatio
from reducer.cli.checked import show_check
from reducer.findings import comparing, compiler, listing, sentences, weighing
from reducer.findings.compiler import Figures, Setting
from reducer.findings.finding import Finding
from reducer.probe.costs.messages import Anomaly, Basis, Contrast, Cost, Line, Mechanism, Spot, Study, hottest
from reducer.workflows.checking import Checked
from reducer.workflows.investigating import Diagnosis

WORDING = sentences.Wording(lambda line: f"{line.file}:{line.number}")


def stack(*numbers, shift=0):
    return tuple(Line("m.py", number + shift, f"line_{number}()") for number in numbers)


def study(function, costs, saves=0.0, kind=Cost.RUNNING, shift=0, **fields):
    """`costs` are by line. With `saves`, the first of them has a twin."""
    spots = [Spot(stack(number, 99, shift=shift), cost) for number, cost in costs.items()]
    contrast = Contrast(Basis.TWIN, spots[0].cost - saves, "`lax.map`")
    anomalies = [Anomaly(Mechanism.WHOLE_BATCH, spots[0].stack[0], spots[0], contrast)] if saves else []
    return Study(kind, function, stack(99, shift=shift), sum(costs.values()), spots, anomalies, **fields)


def ran(seconds):
    return measurement(run_time=seconds, wall_time=seconds)


def places(findings):
    return [(finding.place.number, finding.is_abnormal) for finding in findings]


def test_an_abnormal_finding_comes_before_honest_work_that_costs_more():
    studies = [study("score", {1: 8.0}), study("replay", {2: 2.0}, saves=1.9)]
    assert places(weighing.of_one_side(studies, ran(10), None)) == [(2, True), (1, False)]


def test_a_line_is_called_ordinary_once_and_never_after_it_was_called_abnormal():
    studies = [study("f", {1: 3.0}), study("g", {1: 3.0}), study("h", {2: 2.0}), study("k", {2: 2.0}, saves=1.9)]
    assert places(weighing.of_one_side(studies, ran(10), None)) == [(2, True), (1, False)]


@pytest.mark.parametrize("whole, saves, focus, is_abnormal", [
    (100, 2.0, None, False), (1, 0.3, None, False), (1, 0.3, "run_time", True), (5, 2.0, None, True)
])  # fmt: skip
def test_a_gap_must_be_a_real_part_of_the_program(whole, saves, focus, is_abnormal):
    (finding,) = weighing.of_one_side([study("f", {1: whole}, saves)], ran(whole), focus)
    assert finding.is_abnormal == is_abnormal


def test_a_picked_oracle_holds_for_the_program_and_not_once_it_is_mended():
    (finding,) = weighing.of_one_side([study("f", {1: 3.0}, saves=2.5)], ran(10), None)
    oracle = weighing.oracle_for(finding, ran(10))
    assert oracle.judge(Sides(ran(10))).holds and not oracle.judge(Sides(ran(7.5))).holds


def test_a_cost_that_is_spread_lies_at_the_line_that_leads_to_all_of_it():
    spread = [Spot(stack(number, 20, 30), 1.0) for number in (1, 2, 3)]
    assert hottest(spread).stack == stack(20, 30)
    assert hottest([*spread, Spot(stack(1, 20, 30), 9.0)]).stack == stack(1, 20, 30)
    assert hottest([*spread, Spot(stack(30), 0.1, ("jit", "scan"))]).stack == stack(30)


def test_between_sides_the_finding_is_what_differs_and_not_what_costs_most():
    a = [study("solve", {1: 7.0}), study("project", {2: 0.1, 3: 0.9})]
    b = [study("solve", {1: 10.0}, shift=5), study("project", {2: 1.6, 3: 1.9}, shift=5)]
    first = comparing.of_two_sides(a, b, ran(13.5), "run_time")[0]
    assert (first.function, first.place.number, first.contrast) == ("project", 7, Contrast(Basis.SIDE, 1.0))
    assert [(row.line.number, row.on_side_a) for row in listing.by_line(a, b)] == [(6, 7.0), (7, 0.1), (8, 0.9)]


def test_of_a_pair_the_finding_is_in_the_slow_one():
    sides = Sides(measurement(calls={"f": Call(2.0, 0.0), "g": Call(0.1, 0.0)}))
    studies = [study("other", {1: 9.0}), study("f", {2: 2.0}, timed="f"), study("g", {3: 0.1}, timed="g")]
    (finding,) = comparing.of_a_pair(studies, sides, CallRatio("time", 5, "f", "g"))
    assert (finding.place.number, finding.contrast.expected) == (2, 0.1)


def searched(effects, kind=Cost.RUNNING, count=64):
    """`effects` has, for some passes, the figures without them."""
    tries = []

    def measure(options):
        tries.append(off := options.get(compiler.PASSES_OFF, "").split(","))
        found = [effects[name] for name in off if name in effects]
        return None if None in found else found[0] if found else Figures(1.0, 1.0, True, "as it was")

    found = compiler.search([[Setting(f"p{i}") for i in range(count)]], kind, measure)
    return found and found[0].name, len(tries)


def test_the_guilty_pass_is_found_by_halving_also_beside_one_that_xla_needs():
    name, tries = searched({"p41": Figures(1.0, 0.1, True), "p7": None})
    assert name == "p41" and tries <= 26


def test_a_search_without_a_guilty_pass_ends_at_once():
    assert searched({}) == (None, 2)


def test_a_pass_is_not_guilty_if_results_change_or_the_time_only_moves_to_the_run():
    assert searched({"p1": Figures(1.0, 0.1, False)}, count=4)[0] is None
    assert searched({"p1": Figures(0.1, 3.0, True)}, Cost.COMPILING, count=4)[0] is None


def test_options_come_from_xlas_own_list():
    listed = """
    --xla_cpu_use_emitters=true \tbool\tUse them.
    --xla_cpu_fast_math=false\tbool\tOff already.
    --xla_cpu_fusion_type=""\tstring\tA list.
    --xla_gpu_graphs=true\tbool\tFor another back end.
    """
    assert compiler.turned_off(compiler.options_in(listed, "cpu")) == {
        "xla_cpu_use_emitters": False,
        "xla_cpu_fusion_type": "",
    }


def finding(mechanism, contrast, metric="run_time"):
    return Finding(stack(1)[0], stack(1), ("jit",), mechanism, metric, 2.0, 3.0, contrast, "step", function_cost=2.5)


def test_every_mechanism_has_its_words():
    for mechanism in Mechanism:
        basis = Basis.BLOW_UP if mechanism in sentences.SHOULD else Basis.TWIN
        assert "m.py:1" in WORDING.says(finding(mechanism, Contrast(basis, 0.5, "`edit`")))


def test_whose_matter_it_is_follows_from_the_contrast():
    def whose(contrast, wording=WORDING):
        return (wording.matter(finding(Mechanism.DIFFERS, contrast)) or [None])[0]

    assert whose(None) is None
    assert whose(Contrast(Basis.TWIN, 0.1)) == "the program"
    assert whose(Contrast(Basis.COMPILER, 0.1)) == "JAX"
    assert whose(Contrast(Basis.SIDE, 0.1), sentences.Wording(str, "flax")) == "flax"


def test_an_edit_that_changes_results_is_marked_as_advice():
    said = WORDING.says(finding(Mechanism.SLOW_FORM_OF_CALL, Contrast(Basis.TWIN, 0.5, "`choice`", None, True)))
    assert "Advice, since it changes the results: with `choice`, `step` takes 1 s, not 2.5 s." in said


def test_a_narrow_terminal_shows_each_line_with_its_share_and_as_text(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "dumb")
    line = Line("m.py", 12, "        y = x[bold] " + "+ x " * 40 + "+ last")
    studies = [Study(Cost.RUNNING, "step", (line,), 2.0, [Spot((line,), 2.0)])]
    diagnosis = Diagnosis(weighing.of_one_side(studies, ran(2), None), listing.by_line(None, studies))
    show_check(Checked({"before": {"b": ran(2).metrics}}, "Done.", diagnosis, WORDING))
    printed = capsys.readouterr().out.splitlines()
    assert max(map(len, printed)) <= 80 and any(row.endswith("last") for row in printed)
    assert any(row.split()[:7] == ["100%", "2", "s", "run", "12", "y", "="] and "x[bold]" in row for row in printed)


@pytest.mark.parametrize("seconds, modules", [((1.0, 0.4, 1.0, 0.9), "abab"), ((1.0, 0.4, 1.0, 0.4), "aaaa")])
def test_a_pass_is_not_blamed_for_a_gain_that_does_not_repeat_or_comes_from_the_same_code(seconds, modules):
    figures = (Figures(1.0, run, True, module) for run, module in zip(seconds, modules, strict=True))
    assert compiler.search([[Setting("p")]], Cost.RUNNING, lambda _: next(figures)) is None


def test_no_part_is_more_than_its_whole_as_plain_python_has_it():
    first, second = weighing.fitted([study("f", {1: 3.0}, saves=2.0), study("g", {2: 1.0})], ran(2))
    assert (first.cost, first.anomalies[0].contrast.expected, second.cost) == (1.5, 0.5, 0.5)
