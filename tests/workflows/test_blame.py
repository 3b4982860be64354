"""`reduce bisect --good git:REF`. Most tests read a program's cost off its files, in place of running it."""

import json
import math
import runpy
import sys
from dataclasses import replace

import pytest
from helpers import cli, measurement, write
from repositories import commit, everything_in, git

from reducer import deadline
from reducer.errors import ReduceError
from reducer.progress import Progress
from reducer.trials import releases
from reducer.trials.trial import Stopped, Trial
from reducer.workflows import baseline, bases, bisecting
from reducer.workflows.blaming import blame
from reducer.workflows.options import Options
from reducer.workflows.subject import prepare

GAP = "\n" * 8


def twelve_hunks(new):
    def spread(*forms):
        return GAP.join(form[new] if isinstance(form, tuple) else form for form in forms) + "\n"

    return {
        "main.py": spread(
            "import jax, json, numpy, model, shapes",
            ("step = jax.jit(model.step)", "step = jax.jit(model.step, inline=False)"),
            ("scale = 1.0", "scale = model.SCALE"),  # broken by itself
            "config = json.load(open('config.json'))",
            "for n in range(1, 4):\n    step(numpy.full(shapes.padded(n, config['bucket']), scale))",
            ("print('done')", "print('finished')"),
        ),
        "model.py": spread(
            ("SHIFT = 1", "SHIFT = 2"),
            ("pass", "SCALE = 2.0"),
            "def step(x):",
            ("    return x + SHIFT", "    return SHIFT + x"),
        ),
        "shapes.py": spread(
            ("LEAST = 8", "LEAST = 1"),
            ("MOST = 64", "MOST = 128"),
            "def padded(n, bucket):",
            ("    return min(MOST, max(n, LEAST, bucket))", "    return min(max(n, LEAST, bucket), MOST)"),
        ),
        "config.json": spread(
            "{", ('"name": "a",', '"name": "b",'), ('"bucket": 8,', '"bucket": 1,'), ('"seed": 0', '"seed": 1'), "}"
        ),
    }


def changed_lines(diff):
    return [line for line in diff.splitlines() if line[:1] in "+-" and line[:3] not in ("+++", "---")]


def test_of_30_commits_and_12_hunks_the_two_that_are_slow_together_take_at_most_30_trials(
    project, forked_trials, quick_compiles
):
    ids = [
        commit(twelve_hunks(number >= 19) | {"notes.txt": str(max(0, number - (number == 19)))}) for number in range(30)
    ]
    before = everything_in(project)
    done = cli(project, "bisect", "main.py", "--good", f"git:{ids[0]}", "--oracle", "compiles>2", "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["first_bad"]["commit"], found["of_hunks"]) == (0, ids[19], 12)
    assert changed_lines(found["diff"]) == ['-"bucket": 8,', '+"bucket": 1,', "-LEAST = 8", "+LEAST = 1"]
    assert (found["figures"]["without"], found["figures"]["with"]) == (1, 3) and found["trials"] <= 30
    assert everything_in(project) == before


@pytest.mark.parametrize(
    "oracle, wrong", [("error", "jnp.ones(2) + jnp.ones(n)"), ("nan", "jnp.log(2.5 - n)"), ("mismatch", "jnp.log(n)")]
)
def test_a_fault_is_bisected_and_half_a_change_with_another_error_is_not_taken_for_it(
    project, forked_trials, quick_compiles, oracle, wrong
):
    source = f"import jax, jax.numpy as jnp\nn = 2{GAP}old = 0{GAP}print(jax.jit(lambda x: x + {wrong})(1.0)){GAP}old\n"
    commit({"m.py": source})
    write(project, {"m.py": source.replace("n = 2", "n = 3").replace("old", "new")})
    found = blame(Options("m.py", oracle), "git:HEAD", "", Progress())
    assert changed_lines(found.diff) == ["-n = 2", "+n = 3"] and "uncommitted" in found.headline


@pytest.fixture
def costs(project, monkeypatch):
    """A run's `run_time` is the program's variable `cost`, times the next of `costs.noise`."""

    def run_alone(subject, runner, job):
        given = {"here": subject.entry.path.parent, "python": subject.sides["b"].python}
        try:
            cost = runpy.run_path(subject.entry.path, given)["cost"]
        except TimeoutError:
            raise deadline.OutOfTime from None
        except Exception as error:
            raise ReduceError(repr(error)) from None
        cost *= run_alone.noise.pop(0) if run_alone.noise else 1
        return Trial(measurement(run_time=cost, wall_time=cost), 0.1)

    run_alone.noise = []
    monkeypatch.setattr(baseline, "run_alone", run_alone)
    return run_alone


def history(*sources):
    return [commit({"m.py": f"{source}{GAP}n = {number}\n"}) for number, source in enumerate(sources)]


def bisected(good, oracle="run_time>3", bad=""):
    return blame(Options("m.py", oracle), f"git:{good}", bad and f"git:{bad}", Progress())


@pytest.mark.parametrize("oracle", ["", "ratio>2", "b.run_time/a.run_time>2", "run_time"])
def test_a_ratio_or_no_oracle_takes_the_good_commit_for_side_a(costs, oracle):
    ids = history("cost = 1", "cost = 1", "cost = 9", "cost = 9")
    found = bisected(ids[0], oracle)
    assert (found.commit.name, changed_lines(found.diff)) == (ids[2], ["-cost = 1", "+cost = 9"])
    assert found.figures == (
        f"The last fast commit is {ids[1]}. With only this hunk applied to it, the run time goes from 1 s to 9 s."
    )
    assert f"--a git:{ids[1]} --b git:{ids[2]} --oracle 'b.run_time/a.run_time>" in found.advice


def test_a_commit_that_does_not_run_is_skipped_and_is_named_if_the_hunk_is_its_own(costs):
    ids = history("cost = 1", f"cost = 1{GAP}oops", f"cost = 9{GAP}oops", f"cost = 9{GAP}oops", "cost = 9")
    found = bisected(ids[0])
    assert found.commit.name == ids[2] and [tried.is_slow for tried in found.tried] == [False, None, None, None, True]


def test_the_commit_inside_a_merged_branch_is_named_at_the_line_that_it_now_has(project, costs):
    history("cost = 1")
    git("checkout", "-b", "topic")
    ids = history("cost = 1", "cost = 9", "# moved\ncost = 9")
    git("checkout", "main")
    commit({"other.txt": "main moves on"})
    git("checkout", "--detach")
    git("merge", "--no-ff", "topic")
    write(project, {"m.py": "import math\n" + (project / "m.py").read_text()})
    found = bisected("main")
    assert (found.commit.name, str(found.spots[0])) == (ids[1], "m.py:3")


def test_a_branch_that_lacks_a_speed_up_is_told_so(costs):
    ids = history("cost = 9", "cost = 1")
    git("checkout", ids[0])
    commit({"other.txt": "harmless"})
    assert f"lacks a change that {ids[1]} has" in bisected("main").headline


def test_an_untracked_file_may_be_guilty_and_a_new_program_runs_in_every_commit(project, costs):
    commit({"notes.txt": ""})
    write(project, {"m.py": "cost = 9 if (here / 'local.cfg').exists() else 1", "local.cfg": "debug\n", "junk": ""})
    found = bisected("HEAD")
    assert changed_lines(found.diff) == ["+debug"] and "has no m.py" in found.notes[0]


def test_untracked_data_that_the_good_commit_needs_is_lent(project, costs):
    ids = history(*(f"cost = {n} * len((here / 'data').read_text())" for n in (1, 9)))
    write(project, {"data": "x"})
    assert bisected(ids[0]).commit.name == bisected(ids[0], bad=ids[1]).commit.name == ids[1]


@pytest.mark.parametrize("stalled", range(2, 10))
def test_one_stalled_run_does_not_mislead(costs, stalled):
    ids = history(*["cost = 2"] * 11, *["cost = 5"] * 2)
    costs.noise = [1] * stalled + [2.2]
    found = bisected(ids[0])
    assert (found.commit.name, changed_lines(found.diff)) == (ids[11], ["-cost = 2", "+cost = 5"])


def test_a_cost_that_creeps_over_the_threshold_is_blamed_on_no_commit(costs):
    found = bisected(history(*(f"cost = {2 * 1.1**n}" for n in range(10)))[0])
    assert found.as_json()["status"] == "unconfirmed" and not found.diff and "little by little" in found.sentences[0]


def test_when_the_budget_ends_it_says_how_to_go_on(project, costs):
    ids = history("cost = 1", "cost = 1", "cost = 1", "raise TimeoutError", "cost = 9")
    done = cli(project, "bisect", "m.py", "--good", f"git:{ids[0]}", "--oracle", "run_time>3")
    assert done.returncode == 3 and f"--good git:{ids[2]} --bad git:{ids[4]}" in done.stdout


@pytest.mark.parametrize(
    "words, code, message",
    [
        ("--good git:nowhere", 2, "There is no commit git:nowhere"),
        ("--good git:HEAD", 2, "have the same files"),
        ("--good git:HEAD~1 --bad jax==0.5.0", 2, "both be commits"),
        ("--good git:HEAD~1", 1, "already slow"),
        ("--good git:HEAD~3 --bad git:HEAD~2", 1, "nothing to bisect"),
    ],
)
def test_what_cannot_be_bisected_is_said(project, costs, words, code, message):
    history("cost = 1", "cost = 1", "cost = 9", "cost = 9")
    done = cli(project, "bisect", "m.py", "--oracle", "run_time>3", *words.split())
    assert done.returncode == code and message in done.stdout + done.stderr


def test_the_pair_to_reduce_differs_in_the_guilty_hunks_alone_and_has_the_files_that_were_lent(project, costs):
    source = "cost = {} * len((here / 'data').read_bytes())"
    ids = history(source.format(1), source.format(1), source.format(9), source.format(9))
    (project / "data").write_bytes(b"\0")
    subject = prepare(bases.as_a_pair(Options("m.py"), bisected(ids[0])), Progress())
    assert subject.has_two_forms and str(subject.oracle) == "b.run_time/a.run_time>2"
    with subject.checked_out("b") as slow, slow.checked_out("a") as fast:
        assert [each.entry.source.strip() for each in (fast, slow)] == [f"{source.format(n)}{GAP}n = 1" for n in (1, 9)]
        assert (fast.cwd / "data").read_bytes() == (slow.cwd / "data").read_bytes() == b"\0"


def test_a_side_that_is_a_commit_has_the_data_that_git_ignores(project):
    commit({"m.py": "import jax", ".gitignore": "data/", "data/rows.csv": "1,2"})
    with prepare(Options("m.py", "ratio>2", a=("git:HEAD",)), Progress()).checked_out("a") as base:
        assert base.cwd != project and (base.cwd / "data" / "rows.csv").read_text() == "1,2"


def test_under_strict_no_text_is_left_and_the_lines_are_those_of_the_guilty_commit(costs):
    good = commit({"walrus.py": "cost = 1"})
    guilty = commit({"walrus.py": "cost = 9  # tusk"}, "Narwhal")
    commit({"walrus.py": "import math\ncost = 9  # tusk"})
    found = blame(Options("walrus.py", "run_time>3"), f"git:{good}", "", Progress())
    bare = found.without_private_text()
    assert not any(word in repr(bare) for word in ("walrus", "tusk", "Narwhal"))
    assert (found.spots[0].line, bare.spots[0].line) == (2, 1) and bare.spots[0].file_id in git("ls-tree", guilty)


def test_the_figure_of_a_run_that_was_stopped_is_not_given_as_its_whole_cost(costs, monkeypatch):
    def run_alone(*args):
        trial = costs(*args)
        return replace(trial, stopped=Stopped.ENOUGH) if trial.measurement["run_time"] > 3 else trial

    monkeypatch.setattr(baseline, "run_alone", run_alone)
    assert bisected(history("cost = 1", "cost = 9")[0]).figures.endswith("from 1 s to 9 s or more.")


def test_a_changed_pin_is_a_hunk_and_leads_on_to_its_releases(project, costs, monkeypatch):
    asked = []

    def build(base, pins, imported, progress, nightly):
        asked.extend(pins)
        python = project.parent / "-".join(["python", *pins])
        python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
        python.chmod(0o755)
        return str(python)

    def bisect(options, good, bad, progress):
        assert (good, bad, deadline.seconds_left()) == ("jax==0.4.1", "jax==0.4.9", math.inf)
        return {"last_good": "0.4.4", "first_bad": "0.4.5"}

    monkeypatch.setattr(releases, "build", build)
    monkeypatch.setattr(bisecting, "bisect", bisect)
    pins = "jax==0.4.{0}\nnumpy==1.{0}\nlibcst==1.{0}\nruff==0.{0}\n"
    commit({"m.py": "import libcst\ncost = 9 if 'jax==0.4.9' in python else 1", "requirements.txt": pins.format(1)})
    write(project, {"requirements.txt": pins.format(9)})
    found = bisected("HEAD")
    assert changed_lines(found.diff) == ["-jax==0.4.1", "+jax==0.4.9"]
    assert found.further == ["That changes jax from 0.4.1 to 0.4.9. Its first slow release is 0.4.5."]
    # A package that may be private is never asked of an index, and one that the program does not use is no matter.
    assert {pin.partition("==")[0] for pin in asked} == {"jax", "numpy"}
    assert len(found.notes) == 1 and "--good libcst==1.1" in found.notes[0]
    pair = bases.as_a_pair(Options("m.py"), found)
    assert (pair.a[:2], pair.b[:2]) == (("jax==0.4.1", "numpy==1.1"), ("jax==0.4.9", "numpy==1.1"))
    assert bases.side_a(Options("m.py", "ratio>2", a=("git:HEAD",))) == ("jax==0.4.1", "numpy==1.1", "git:HEAD")
