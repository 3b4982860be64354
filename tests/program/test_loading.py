import json
import subprocess
import sys

import pytest
from helpers import program_of, write

from reducer.errors import ReduceError
from reducer.program import entry
from reducer.program.bundle import bundle
from reducer.program.entry import read_entry
from reducer.program.notebook import translate_cells

CLEAN = "import sys\ndef größe(x):\n    if x:\n        return [x, 'é']\nprint(größe(1))\nsys.exit(0)\n"
VARIANTS = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "coding line": ("# -*- coding: latin-1 -*-\n" + CLEAN).encode("latin-1"),
    "tabs": CLEAN.replace("    ", "\t").encode(),
    "semicolons": CLEAN.replace(")\nsys", "); sys").encode(),
    "one-line suite": CLEAN.replace("x:\n        return", "x: return").encode(),
    "wrapped": CLEAN.replace("[x, 'é']", "[\n  x,  # why\n  'é',\n]").replace("if x", "if \\\n x").encode(),
    "no last newline": CLEAN.rstrip().encode(),
}


def bundled(target, modules=None, args=(), settings=None):
    return bundle(read_entry(str(target), args), modules or {}, settings or {})


def output_alone(source, folder):
    (folder / "alone").mkdir()
    done = subprocess.run([sys.executable, "-c", source], cwd=folder / "alone", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr + source
    return done.stdout


@pytest.mark.parametrize("data", VARIANTS.values(), ids=VARIANTS)
def test_source_as_people_save_it_loads_as_a_clean_file_does(project, data):
    (project / "my model.py").write_bytes(data)
    assert bundled("my model.py").source == CLEAN


def test_syntax_newer_than_this_python_is_analysed():
    tree = program_of("type P[T] = list[T]\ndef f[T](x: T):\n    return f'{x['k']}'\n").tree
    assert [use.text for use in tree.find("Param")[0]["name"].variable.uses] == ["x"]


def test_a_project_becomes_one_file_that_does_the_same(project):
    write(
        project,
        {
            "src/pkg/__init__.py": "from .core import scale as rescale\nfrom .extra import *",
            "src/pkg/core.py": "from . import consts\nlimit = 2\ndef scale(x):\n    return x * limit * consts.limit",
            "src/pkg/consts.py": "limit = 5\nif __name__ == '__main__':\n    print('never')",
            "src/pkg/extra.py": (
                "import math as np\ndef floor(x):\n    from pkg.core import limit\n    return np.floor(x) + limit"
            ),
            "main.py": """
                import os, sys
                import pkg.core as c
                import pkg.consts
                from pkg import rescale, floor
                limit = 7
                def shadow(scale):
                    return c.scale(scale)
                print(rescale(1), shadow(3), floor(1.5), limit, pkg.consts.limit, getattr(c, "limit"))
                print(sys.argv[1:], os.environ["XLA_FLAGS"])
            """,
        },
    )
    modules = {f"pkg.{p.stem}".removesuffix(".__init__"): p for p in (project / "src" / "pkg").iterdir()}
    joined = bundled("main.py", modules, ("--n", "it's"), {"XLA_FLAGS": "--x"})
    assert output_alone(joined.source, project) == "10 30 3 7 5 2\n['--n', \"it's\"] --x\n"
    line = next(i for i, text in enumerate(joined.source.splitlines()) if text.endswith("= 5"))
    assert joined.origins[line] == (str(project / "src/pkg/consts.py"), 1)


def test_magics_keep_their_meaning_and_shell_lines_are_dropped(project):
    cells = [
        "%pip install jax\n!touch ran\n%env MODE=fast\n%matplotlib inline\nimport os\nn = [0]\nlen?",
        "%time x = (7\n % 4)\ny = %time x + 1\ntext = '''\n%not magic\n'''",
        "%timeit -n 3 -r 2 n[0] += 1",
        "%%timeit -n2 -r1 k = 10\nn[0] += k",
        "%%bash\ntouch ran",
        "%%time\nif x:\n    !touch ran\nprint(os.environ['MODE'], x, y, n, text.strip(), os.path.exists('ran'))",
    ]
    source, notices = translate_cells(cells)
    assert output_alone(source, project) == "fast 3 4 [26] %not magic False\n"
    assert len(notices) == 6


def test_a_notebook_and_magics_pasted_into_a_script_load_alike(project):
    cells = [{"cell_type": "code", "source": "%time x = 1", "metadata": {}, "outputs": [], "execution_count": 1}]
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells}
    write(project, {"a.ipynb": json.dumps(notebook), "b.py": "%time x = 1"})
    assert bundled("a.ipynb").source == bundled("b.py").source == "x = 1\n"


def test_a_pytest_test_runs_with_its_fixtures_and_parameters(project):
    write(
        project,
        {
            "conftest.py": "import pytest\n@pytest.fixture\ndef base():\n    yield 10\n    print('teardown')",
            "tests/test_it.py": """
                import os, pytest
                @pytest.fixture(scope="module")
                def size(base):
                    return base + 1
                class TestIt:
                    @pytest.mark.parametrize("n", [1, 2])
                    def test_step(self, size, n):
                        print(size * n, flush=True)
                        os._exit(0)
            """,
        },
    )
    assert output_alone(bundled("tests/test_it.py::TestIt::test_step[2]").source, project) == "22\n"
    with pytest.raises(ReduceError, match="Did you mean test_step"):
        read_entry("tests/test_it.py::TestIt::test_stp")


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("a.py", "x = 1\ndef f(:\n", "syntax error on line 2"),
        ("a.ipynb", "{", "not a notebook"),
        ("a.py", "x = 1\n" * (entry.MAX_LINES + 1), "the limit is 50,000"),
    ],
    ids=["syntax", "notebook", "size"],
)
def test_a_bad_file_is_refused_with_its_cause(project, name, text, message):
    (project / name).write_text(text)
    with pytest.raises(ReduceError, match=message):
        read_entry(name)
