import sys

import pytest
from helpers import RECOMPILING, write

from reducer.progress import Progress
from reducer.trials import releases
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
