"""A patch of a notebook's script is carried back into its cells."""

import difflib
import json

import pytest

from reducer.program import notebook_edits
from reducer.program.notebook import read_cells, translate_cells

CELLS = ["%matplotlib inline\nimport jax", None, "%%time\ny = f(1)  # é\nz = 2\n", "%timeit -n 2 g(y)\nw = 3"]


@pytest.fixture
def notebook(tmp_path):
    def cell(source):
        if source is None:
            return {"cell_type": "markdown", "metadata": {}, "source": "y = f(1)"}
        outputs = [{"output_type": "stream", "name": "stdout", "text": ["y = f(1)  # é\n"]}]
        lines = source.splitlines(keepends=True)
        return {"cell_type": "code", "execution_count": 1, "metadata": {}, "outputs": outputs, "source": lines}

    saved = {"cells": list(map(cell, CELLS)), "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    (path := tmp_path / "n.ipynb").write_text(json.dumps(saved, indent=1, ensure_ascii=False), encoding="utf-8")
    return path


def edited(notebook, *replacements):
    script = translate_cells(read_cells(notebook)).source
    for old, new in replacements:
        script = script.replace(old, new)
    return notebook_edits.with_script(notebook, script)


def test_only_the_changed_lines_of_the_cells_differ(notebook):
    changes = [
        ("import jax\n", "import jax\nimport numpy as np\n"),
        ("y = f(1)", "h = jit(f)\ny = h(1)"),
        ("w = 3", "w = 4"),
    ]
    before, after = notebook_edits.read(notebook), edited(notebook, *changes)
    assert [line[2:].strip() for line in difflib.ndiff(before.split("\n"), after.split("\n")) if line[0] == "+"] == [
        '"import jax\\n",',
        '"import numpy as np"',
        '"h = jit(f)\\n",',
        '"y = h(1)  # é\\n",',
        '"w = 4"',
    ]
    assert json.loads(after)["cells"][2]["source"][0] == "%%time\n"


def test_a_change_inside_a_magic_is_not_written(notebook):
    assert edited(notebook, ("g(y)", "h(y)")) is None
