import sys

import pytest
from helpers import RECOMPILING, measurement, write

from reducer import deadline
from reducer.progress import Progress
from reducer.trials import releases
from reducer.workflows import bisecting
from reducer.workflows.bisecting import bisect, narrow
from reducer.workflows.options import Options


@pytest.mark.parametrize("first_bad", range(1, 9))
def test_narrowing_finds_the_first_slow_release(first_bad):
    assert narrow(list("012345678"), lambda v: int(v) >= first_bad) == (str(first_bad - 1), str(first_bad))


@pytest.mark.parametrize("package", ["jax", "diffrax"])
def test_releases_that_cannot_be_installed_or_run_are_skipped_and_named(project, monkeypatch, package):
    def build(base, pins, imported, progress):
        """An interpreter that tells the program which release it stands for."""
        release = pins[0].removeprefix(f"{package}==0.4.")
        if release == "3":
            raise releases.CannotInstall("no wheel")
        python = project.parent / f"python{release}"
        python.write_text(f'#!/bin/sh\nRELEASE={release} exec "{sys.executable}" "$@"\n')
        python.chmod(0o755)
        return str(python)

    monkeypatch.setattr(releases, "build", build)
    monkeypatch.setattr(releases, "releases", lambda newest, package: (f"0.4.{n}" for n in range(5, -1, -1)))
    write(
        project,
        {
            "m.py": RECOMPILING.replace(
                "range(8)", "range({'1': 1, '2': 1, '5': 8}[__import__('os').environ['RELEASE']])"
            )
        },
    )
    found = bisect(Options("m.py", "b.compiles/a.compiles>3"), f"{package}==0.4.1", "0.4.5", Progress())
    assert (found["last_good"], found["first_bad"]) == ("0.4.2", "0.4.5")
    assert [row.get("skipped") or row["figure"] for row in found["tried"]] == [
        1,
        1,
        "it cannot be installed",
        "the program fails on it",
        8,
    ]


def test_when_the_budget_ends_it_says_so_and_how_to_go_on(monkeypatch):
    def on(self, version, repeat):
        if version not in ("0.4.1", "0.4.9", "0.4.5"):
            raise deadline.OutOfTime
        assert deadline.seconds_left() <= 600
        return measurement(compiles=9 if version == "0.4.9" else 1)

    monkeypatch.setattr(bisecting._Releases, "on", on)
    monkeypatch.setattr(releases, "releases", lambda newest, package: (f"0.4.{n}" for n in range(9, -1, -1)))
    found = bisect(Options("m.py", "compiles>4", budget="10m"), "0.4.1", "0.4.9", Progress())
    assert (found["status"], found["timed_out"], found["first_bad"]) == ("unconfirmed", True, None)
    assert "budget of 10m" in found["message"] and len(found["tried"]) == 3
    assert found["message"].endswith("--good jax==0.4.5 --bad jax==0.4.9 --oracle 'compiles>4'")


def test_an_install_ends_at_the_deadline():
    with deadline.within(lambda: 0.0), pytest.raises(deadline.OutOfTime):
        releases._run([sys.executable, "-c", "import time; time.sleep(600)"])
