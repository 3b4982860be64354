import json
import subprocess
import sys

import pytest
from helpers import program_of, write

from reducer.errors import ReduceError
from reducer.program import entry
from reducer.program.bundle import Project, bundle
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


def bundled(target):
    return bundle(Project.read(read_entry(target), {}), {})


def output_alone(source, folder):
    (folder / "alone").mkdir()
    done = subprocess.run([sys.executable, "-c", source], cwd=folder / "alone", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr + source
    return done.stdout


@pytest.mark.parametrize("data", VARIANTS.values(), ids=VARIANTS)
def test_source_as_people_save_it_loads_as_a_clean_file_does(project, data):
    (project / "my model.py").write_bytes(data)
    assert bundled("my model.py").source == CLEAN


def test_a_clause_may_be_spaced_in_any_way():
    source = "def f(x):\n  try :\n    match(x):\n      case 1: pass\n  finally :\n    if x: pass\n    else : return"
    assert [s.kind for s in program_of(source).tree.statements] == "FunctionDef Try Match Pass If Pass Return".split()


def test_syntax_newer_than_this_python_is_analysed():
    tree = program_of("type P[T] = list[T]\ndef f[T](x: T):\n    return f'{x['k']}'\n").tree
    assert [use.text for use in tree.find("Param")[0]["name"].variable.uses] == ["x"]


def test_magics_keep_their_meaning_and_shell_lines_are_dropped(project):
    cells = [
        "%pip install jax\n!touch ran\n%env MODE=fast\n%matplotlib inline\nimport os\nn = [0]\nlen?",
        "%time x = (7\n % 4)\ny = %time x + 1\ntext = '''\n%not magic\n'''",
        "%timeit -n 3 -r 2 n[0] += 1",
        "%%timeit -n2 -r1 k = 10\nn[0] += k",
        "%%bash\ntouch ran",
        "%%time\nif x:\n    !touch ran\nprint(os.environ['MODE'], x, y, n, text.strip(), os.path.exists('ran'))",
    ]
    source, notices, _ = translate_cells(cells)
    assert output_alone(source, project) == "fast 3 4 [26] %not magic False\n"
    assert len(notices) == 6


def test_a_notebook_and_magics_pasted_into_a_script_load_alike(project):
    cells = [{"cell_type": "code", "source": "%time x = 1", "metadata": {}, "outputs": [], "execution_count": 1}]
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells}
    write(project, {"a.ipynb": json.dumps(notebook), "b.py": "%time x = 1"})
    assert bundled("a.ipynb").source == bundled("b.py").source == "x = 1\n"


@pytest.mark.parametrize(
    "cell, printed",
    [
        ("pip install jax", ""),
        ("#@title Setup\n%%bash\nls -l a b", ""),
        ("x = 1\nfrom __future__ import annotations\ndisplay(x)", "1\n"),
        ("    x = 1\n    print(x)", "1\n"),
        ("%timeit -n1 -r1 for i in range(2): print(i)", "0\n1\n"),
        ("r = %timeit -o -n1 -r1 print(3)\nprint(r.best > 0)", "3\nTrue\n"),
        ("get_ipython().run_line_magic('matplotlib', 'inline')\nprint(get_ipython())", "None\n"),
        ("import asyncio\nx = await asyncio.sleep(0, 4)\ndef f(): return x\nprint(f())", "4\n"),
        ("%prun -s cumulative -l 10 -q print(1)", "1\n"),
        ("%%prun -qs 'time' x = 2\nprint(x)", "2\n"),
        ("%time --no-raise-error print(1) or 1 / 0\nprint(2)", "1\n2\n"),
        ("%%time --no-raise-error\nprint(1)\n1 / 0", "1\n"),
        ("%timeit -qn1 -r 2 -v took print(3)\nprint(took.best > 0)", "3\n3\nTrue\n"),
        ("x = 2\n%time -x\n%timeit -n1 -r1 print(-x)", "-2\n"),
        ("n = 4\n%env A=--n=$n {n + 1:02} $$n {{}}\nprint(os.environ['A'])", "--n=4 05 $n {}\n"),
        ("%env A=$PATH:{\n%env B=$PATH:x\nprint(os.environ['A'], os.environ['B'])", "$PATH:{ $PATH:x\n"),
    ],
)
def test_a_cell_that_ipython_takes_runs(project, cell, printed):
    assert output_alone(translate_cells([cell]).source, project) == printed


def test_a_place_in_a_notebook_is_given_by_cell(project):
    code = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": 1}
    cells = [{"cell_type": "markdown", "source": "# Title", "metadata": {}}, code | {"source": "display(1)\ny = 2"}]
    cells.append(code | {"source": "\n%time z = 3\nw = 4"})
    write(project, {"A.IPYNB": json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells})})
    found = read_entry("A.IPYNB")
    assert found.place(str(found.path), found.source.splitlines().index("w = 4") + 1) == ("A.IPYNB:cell 3", 3)


def test_a_notebook_hides_no_file_beside_it(project):
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": []}
    write(project, {"model.ipynb": json.dumps(notebook), "model.py": "", "run-model.py": ""})
    found = read_entry("model.ipynb")
    assert not found.path.exists() and not found.path.stem.isidentifier() and found.stem == "model"


def test_a_long_chain_of_branches_does_the_same_without_nesting(project):
    chain = "".join(f"    elif k == {i}:\n        return {i * i}\n" for i in range(1, 120))
    source = f"def f(k):\n    if k == 0:\n        return 0\n{chain}    else:\n        return -1\nprint(f(7), f(500))"
    write(project, {"a.py": source})
    assert output_alone(bundled("a.py").source, project) == "49 -1\n"


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("a.py", "x = 1\ndef f(:\n", "syntax error on line 2"),
        ("a.ipynb", "{", "not a notebook"),
        ("a.py", "x = 1\n" * (entry.MAX_LINES + 1), "the limit is 50,000"),
        ("a.py", "x = 1\ny = x" + " + x" * entry.MAX_NESTING, "nests more than 500 deep on line 2"),
        ("a.py", "y = x" + " + x" * 100_000, "nests more than 500"),
    ],
    ids=["syntax", "notebook", "size", "nesting", "nesting beyond Python"],
)
def test_a_bad_file_is_refused_with_its_cause(project, name, text, message):
    (project / name).write_text(text)
    with pytest.raises(ReduceError, match=message):
        read_entry(name)
