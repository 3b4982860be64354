import json
from functools import partial
from xml.etree import ElementTree

import pytest
from helpers import RECOMPILING, cli, write
from repositories import git
from shortcuts import add_xla_flags, fork_trials, keep_few_passes

from reducer.errors import ReduceError
from reducer.history.commits import Stretch
from reducer.history.locating import Spot
from reducer.history.repository import Commit
from reducer.report import triage_report
from reducer.report.blame import Blame, Ending
from reducer.report.triage_report import Finding
from reducer.workflows import triaging
from reducer.workflows.options import Options
from reducer.workflows.triage_config import read_config

FAST = RECOMPILING.replace("@partial(jax.jit, static_argnums=1)", "@jax.jit")


def test_a_slow_commit_fails_with_a_repro_and_the_one_before_passes(
    project, tmp_path, commands, quick_flags, triage_in_process
):
    config = '[tool.reduce]\nprograms = ["model.py"]\noracle = "b.compiles/a.compiles>3"\n'
    git("init")
    for source in (FAST, FAST + "# harmless\n", RECOMPILING):
        write(project, {"pyproject.toml": config, "model.py": source})
        git("add", "pyproject.toml", "model.py")
        git("commit", "-m", "Reprice the ledger")
    slow = git("rev-parse", "HEAD")
    github = {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary"), "GITHUB_ACTIONS": "true", "SHORT_SHA": slow[:8]}
    quick = [fork_trials, keep_few_passes, partial(add_xla_flags, flags=quick_flags)]
    done = commands.run(project, "triage", "--a", "git:HEAD~1", "--strict", patches=quick, variables=github)
    assert done.returncode == 1, done.stderr
    out = project / "reduce-triage"
    assert ElementTree.parse(out / "junit.xml").find("testsuite/testcase/failure") is not None
    (repro,) = out.glob("*/repro.py")
    assert "static_argnums" in repro.read_text() in (tmp_path / "summary").read_text()
    everything = (
        done.stdout + done.stderr + "".join(p.read_text(errors="replace") for p in out.rglob("*") if p.is_file())
    )
    assert "ledger" not in everything and "model.py" not in everything
    assert f"in commit {slow[:10]} makes it slow" in (tmp_path / "summary").read_text() and "::error " in done.stderr
    assert "+@partial" in (project / ".reduce" / "triage.log").read_text()
    git("checkout", "HEAD~1")
    assert cli(project, "triage", "--a", "git:HEAD~1").returncode == 0


def test_findings_are_grouped_can_be_known_and_outlive_a_broken_program(project, commands):
    config = (
        'oracle = "compiles>5"\nbudget = "20m"\n'
        'programs = ["broken.py", {path = "a.py", known = true}, {path = "b.py", known = true}]'
    )
    write(
        project,
        {"t.toml": config, "broken.py": "1 / 0", "lib.py": RECOMPILING, "a.py": "import lib", "b.py": "import lib"},
    )
    done = commands.run(project, "triage", "t.toml", "--json")
    result = json.loads(done.stdout)
    assert done.returncode == 2
    assert [program["status"] for program in result["programs"]] == ["error", "known", "known"]
    assert list(result["culprits"].values()) == [["a.py", "b.py"]]


def test_a_stored_baseline_sets_the_threshold(project, triage_in_process, quick_compiles):
    config = 'baseline = "base.json"\noracle = "b.compiles/a.compiles>3"\nprograms = [{path = "m.py", known = true}]'
    write(project, {"t.toml": config, "m.py": FAST})
    assert "--save-baseline" in cli(project, "triage", "t.toml").stderr
    assert cli(project, "triage", "t.toml", "--save-baseline").returncode == 0
    assert json.loads((project / "base.json").read_text())["programs"]["m.py"]["compiles"] == 1
    write(project, {"m.py": RECOMPILING})
    assert "compiles>3 holds: 8 compiles" in cli(project, "triage", "t.toml").stdout


@pytest.mark.parametrize(
    "text, message",
    [
        ('programs = ["a.py"]\noracel = "x"', "Did you mean 'oracle'"),
        ('programs = [{pth = "a.py"}]', "Did you mean 'path'"),
        ('programs = "a.py"', "must be a list"),
        ('programs = ["a.py"]', "say what is slow"),
        ('programs = ["a.py", "a.py"]\noracle = "compiles>1"', "two programs"),
        ("programs = [", "not valid TOML"),
    ],
)
def test_a_mistake_in_the_config_is_named(project, text, message):
    write(project, {"t.toml": text})
    with pytest.raises(ReduceError, match=message):
        read_config("t.toml", {})


def test_users_text_stays_text():
    nasty = "a|b <x> & \x00 ]]> ```\n::error::gotcha"
    findings = [Finding(nasty, "error", nasty)]
    assert ElementTree.fromstring(triage_report.junit(findings)).find(".//error").text == nasty.replace("\x00", "?")
    assert "a\\|b &lt;x&gt;" in triage_report.markdown(findings, {}) and "````\na|b" in triage_report.markdown(
        findings, {}
    )
    assert not any(line.lstrip().startswith("::") for line in triage_report.plain(findings).splitlines())


def test_a_step_summary_that_github_would_drop_is_cut_short():
    assert triage_report.for_a_step(b"table\n", 0) == b"table\n"
    cut = triage_report.for_a_step(b"table\n" + b"repro\n" * 200_000, 1000)
    assert len(cut) <= triage_report.STEP_SUMMARY_BYTES - 1000 and cut.startswith(triage_report.SHORTENED + b"table")


@pytest.mark.parametrize("of_hunks, names_them", [(2, False), (5, True)])
def test_hunks_that_the_budget_left_no_time_to_narrow_down_are_not_blamed(of_hunks, names_them):
    good, bad = Commit("a" * 40, "", ()), Commit("b" * 40, "", ())
    spots = (Spot("m.py", "c" * 10, 1, 1), Spot("m.py", "c" * 10, 9, 9))
    change = Blame(Ending.OUT_OF_TIME, stretch=Stretch(good, (), bad), commit=bad, spots=spots, of_hunks=of_hunks)
    assert bad.name in change.headline and ("m.py:1" in change.headline) is names_them
    annotations = triage_report.annotations([Finding("m.py", "slow", "ratio>2 holds", culprit="1234", change=change)])
    assert [("file=m.py" in annotation) for annotation in annotations] == ([True, True] if names_them else [False])
    assert annotations[0].count("The budget ended") == 1


def test_the_guilty_hunk_leads_the_summary_is_annotated_and_stays_text():
    good, bad = Commit("a" * 40, "", ()), Commit("b" * 40, "", (), "50% <b> ##[error]")
    spots = (Spot("a,b:c\n.py", "c" * 10, 4, 5),)
    change = Blame(Ending.FOUND, stretch=Stretch(good, (), bad), commit=bad, diff="+```\n::stop::", spots=spots)
    findings = [Finding("m.py", "slow", "ratio>2 holds: 8.0x", culprit="12345678", change=change)]
    summary = triage_report.markdown(findings, {})
    assert summary.index("8.0x") < summary.index("````diff\n+```") < summary.index("| program |")
    (annotation,) = triage_report.annotations(findings)
    assert annotation.startswith("::error file=a%2Cb%3Ac%0A.py,line=4,endLine=5,title=m.py is slow%3A ratio>2 holds%3A")
    assert "50%25" in annotation and "\n" not in annotation and "<b>" not in summary
    assert not any(line.lstrip().startswith("::") for line in triage_report.plain(findings).splitlines())


@pytest.mark.parametrize("oracle, falls_back", [("compile_time>3", True), ("ratio>2", False)])
def test_the_pair_is_reduced_first_and_side_b_alone_only_under_the_users_own_threshold(oracle, falls_back):
    alone, pair = Options("m.py", oracle), Options("m.py", "b.compile_time/a.compile_time>2")
    assert triaging._ways(Finding("m.py", "slow", "", options=alone, pair=pair)) == [pair, *[alone] * falls_back]


def test_the_summary_has_the_repro_of_whichever_program_gave_it_and_the_edit_that_makes_it_fast():
    first = Finding("a.py", "slow", "mismatch holds", culprit="12345678", is_fault=True)
    findings = [first, Finding("b.py", "slow", "", culprit="12345678", repro="b", title="The reason")]
    summary = triage_report.markdown(findings, {"b/repro.py": b"x = 1\nf(x)\n", "b/fast.py": b"x = 2\nf(x)\n"})
    assert all(text in summary for text in ("a.py goes wrong", "The reason", "```diff\n-x = 1\n+x = 2\n```"))
