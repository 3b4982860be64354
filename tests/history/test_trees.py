"""Hunks, checkouts and pins of real repositories. No program runs."""

import os

import pytest
from helpers import write
from repositories import commit, everything_in, git

from reducer.history import hints, hunks
from reducer.history.checkout import Checkout
from reducer.history.hunks import Kind
from reducer.history.pins import Pins
from reducer.history.repository import Repository

TEXT = "".join(f"line {number}\n" for number in range(1, 21))


@pytest.fixture
def repository(project):
    commit({})
    with Repository.around(project) as repository:
        yield repository


def test_every_kind_of_change_is_a_hunk_and_the_users_repository_stays_as_it_was(project, repository):
    (project / "weights.bin").write_bytes(b"\0old")
    (project / "dos.txt").write_bytes(b"a\r\nb\rc\r\n\xe9")
    commit({"old name.py": TEXT, "gone.txt": "x\n", "run.sh": "y\n", "becomes_folder": "z\n", "stashed": "1"})
    write(project, {"stashed": "2"})
    git("stash")
    git("mv", "old name.py", "new\tnamé.py")
    for name in ("gone.txt", "becomes_folder"):
        (project / name).unlink()
    write(project, {"new\tnamé.py": TEXT.replace("line 3\n", "").replace("17", "x"), "becomes_folder/new": "new\n"})
    (project / "weights.bin").write_bytes(b"\0new")
    (project / "dos.txt").write_bytes(b"a\r\nb\rc\r\n\xe9\r\nd")
    (project / "run.sh").chmod(0o755)
    (project / "link").symlink_to("run.sh")
    before = everything_in(project)

    checkout = Checkout(repository)
    old, new = repository.commit("HEAD").tree, repository.working_tree(checkout.new_files).tree
    found = hunks.between(repository, old, new)
    assert [sum(hunk.kind is kind for hunk in found) for kind in Kind] == [3, 2, 5]
    assert repository.changed(old, hunks.applied(repository, found)) == new
    for hunk in found:
        checkout.switch_to(repository.changed(old, hunks.applied(repository, [hunk])))
    checkout.switch_to(
        repository.changed(old, hunks.applied(repository, [h for h in found if h.added == (b"line x\n",)]))
    )
    assert (checkout.folder / "old name.py").read_text() == TEXT.replace("17", "x")
    assert sorted(os.listdir(checkout.folder)) == sorted(repository.files(old))
    assert everything_in(project) == before


def test_ignored_data_and_submodules_are_in_every_checkout(project, repository, tmp_path, monkeypatch):
    (library := tmp_path / "library").mkdir()
    monkeypatch.chdir(library)
    first, _ = commit({"size.txt": "1"}), commit({"size.txt": "2"})
    monkeypatch.chdir(project)
    git("-c", "protocol.file.allow=always", "submodule", "add", str(library), "library")
    git("-C", "library", "checkout", first)
    old = commit({".gitignore": "data/\n"})
    git("-C", "library", "checkout", "main")
    write(project, {"data/rows.csv": "1,2", "env/pyvenv.cfg": "", "env/lib/module.py": ""})
    checkout = Checkout(repository)
    assert checkout.new_files == []
    for tree, size in ((repository.working_tree([]).tree, "2"), (repository.commit(old).tree, "1")):
        checkout.switch_to(tree)
        assert [(checkout.folder / name).read_text() for name in ("library/size.txt", "data/rows.csv")] == [size, "1,2"]
    assert (project / "library" / "size.txt").read_text() == "2"


def test_hints_tie_a_new_name_to_its_uses_and_know_comments_and_half_an_edit(repository):
    source = "def f(x):\n    return (\n        x\n    )\n\n# one\n\ny = f(1)\n"
    old = commit({"a.py": source})
    new = commit({"a.py": source.replace("f(", "g(").replace("one", "two").replace("n (", "n [").replace(" )", " ]")})
    first, bracket, comment, call = found = hunks.between(repository, old, new)
    assert hints.tied(repository, found) == [{first, call}]
    assert [hunk for hunk in found if hints.is_idle(hunk, {"a.py"})] == [comment]
    for kept, breaks in (([first], True), ([first, bracket], False)):
        assert hints.breaks_syntax(repository, kept, hunks.applied(repository, kept)) == breaks


def test_pins_are_those_that_changed_in_the_programs_own_project(project, repository):
    def files(jax, flax):
        return {
            "requirements.txt": f"jax[cpu]=={jax}  # was jax==0.1\nnumpy==2.0\n",
            "uv.lock": f'[[package]]\nname = "Flax"\nversion = "{flax}"\n',
            "docs/requirements.txt": f"optax=={flax}\n",
        }

    old, new = commit(files("0.4.31", "0.8.0")), commit(files("0.5.0", "0.9.0rc1"))
    pins = Pins(repository, old, new, [project / "benchmarks"])
    assert (pins.of(old), pins.of(new)) == ({"jax": "0.4.31", "flax": "0.8.0"}, {"jax": "0.5.0", "flax": "0.9.0rc1"})
