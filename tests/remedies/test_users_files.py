"""What `fix` would find in the user's own files, asked without running them."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
from made_up_findings import case_of

from oracles import Sides
from reducer import remedies
from reducer.probe.costs.messages import Line, Mechanism
from reducer.program.entry import read_entry
from reducer.trials import environment
from reducer.workflows.fixing import has_a_patch
from reducer.workflows.users_files import UsersFiles

LISTS = "import jax\nimport jax.numpy as jnp\ndef load(rows):\n    return jnp.array(rows)  # here\n"


@pytest.fixture
def diagnosed(tmp_path, monkeypatch):
    monkeypatch.setattr(environment, "inspect", lambda python: SimpleNamespace(versions={}))

    def of(text, mechanism):
        (path := tmp_path / "main.py").write_text(text)
        entry, case = read_entry(str(path)), case_of(text, mechanism)
        subject = SimpleNamespace(entry=entry, sides={"b": SimpleNamespace(python=sys.executable)})
        baseline = SimpleNamespace(trials=[SimpleNamespace(details={})], sides=Sides(case.measurement))
        return subject, baseline, remedies.with_lines(case.finding, lambda line: replace(line, file=str(entry.path)))

    return of


@pytest.mark.parametrize(
    "text, mechanism, is_known",
    [
        (LISTS, Mechanism.LIST_TO_ARRAY, True),
        (LISTS + "jax.grad(load)", Mechanism.LIST_TO_ARRAY, False),
        (LISTS, Mechanism.INLINED_RECURSION, False),
        ("import jax\njax.random.categorical(key, w, shape=(9,))  # here", Mechanism.HIDDEN_WORK, False),
    ],
    ids=["sound", "unsound", "no remedy", "changes results"],
)
def test_a_fix_is_known_only_if_there_is_a_patch_that_may_be_offered(diagnosed, text, mechanism, is_known):
    assert has_a_patch(*diagnosed(text, mechanism)) == is_known


def test_a_finding_follows_its_line_through_an_earlier_patch(diagnosed):
    subject, baseline, finding = diagnosed(LISTS, Mechanism.LIST_TO_ARRAY)
    texts = {str(subject.entry.path): f"import functools\nimport math\n{LISTS}"}
    ((same, patch),) = UsersFiles(subject, baseline).patches([finding], texts, baseline.sides.b)
    assert same.place == Line(str(subject.entry.path), 4) and "jnp.array(np.asarray(rows))" in patch.text
