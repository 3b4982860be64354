"""A project as one file: its modules as they are, joined, and skimmed."""

import json
import subprocess
import sys

import pytest
from helpers import write

from reducer.program import modules
from reducer.program.bundle import Project, bundle
from reducer.program.entry import read_entry
from reducer.program.joining import joined
from reducer.program.program import Program
from reducer.program.skim import skimmed

JOINABLE = {
    "packages": {
        "pkg/__init__.py": "from .core import scale as rescale\nfrom .extra import *",
        "pkg/core.py": "from . import consts\nlimit = 2\ndef scale(x):\n    return x * limit * consts.limit",
        "pkg/consts.py": "limit = 5\nif __name__ == '__main__':\n    print('never')",
        "pkg/extra.py": "import math as np\ndef floor(x):\n from pkg.core import limit\n return np.floor(x) + limit",
        "main.py": """
            import pkg.core as c
            import pkg.consts
            from pkg import rescale, floor
            limit = 7
            def shadow(scale):
                return c.scale(scale)
            print(rescale(1), shadow(3), floor(1.5), limit, pkg.consts.limit, getattr(c, "limit"))
        """,
    },
    "an imported name that is set again": {
        "lib.py": "N = 4\ndef g(): return N",
        "main.py": "from lib import N, g\nN = N * 2\nprint(N, g())",
    },
    "a namespace package, by name": {
        "ns/sub/m.py": "def f(): return 3",
        "main.py": "import importlib\nm = importlib.import_module('ns.sub.m')\nprint(m.f())",
    },
    "annotations that only one module postpones": {
        "lib.py": "def f(x: int): pass",
        "main.py": "from __future__ import division, annotations\nimport lib\ndef g(x: No): pass\n"
        "print(lib.f.__annotations__)",
    },
}
OTHERS = {
    "a registry by name": {
        "zoo.py": "R = {}\ndef reg(f):\n    R[f.__name__] = f\n@reg\ndef mlp(): return 1",
        "main.py": "import zoo\nmlp = zoo.R['mlp']\nprint(mlp())",
    },
    "a lazy, circular import": {
        "base.py": "class Base:\n    def make():\n        from impl import Impl\n        return Impl()",
        "impl.py": "from base import Base\nclass Impl(Base):\n    n = 1",
        "main.py": "import base\nprint(base.Base.make().n)",
    },
    "a module's own attributes": {
        "lib.py": "'Its doc.'\ndef __getattr__(name): return __doc__ + name",
        "main.py": "import lib, os\nprint(lib.foo, os.path.basename(lib.__file__))",
    },
}


def printed(folder, *words):
    done = subprocess.run([sys.executable, "-B", *words], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def alone(source, tmp_path):
    write(tmp_path, {"alone/repro.py": source})
    return printed(tmp_path / "alone", "repro.py")


def project_of(folder, files, args=()):
    write(folder, files)
    names = {
        name[:-3].replace("/", ".").removesuffix(".__init__"): folder / name for name in files if name != "main.py"
    }
    return Project.read(read_entry("main.py", args), names)


@pytest.mark.parametrize("name", JOINABLE | OTHERS)
def test_modules_in_one_file_do_what_they_did(project, tmp_path, name):
    program = Program(bundle(project_of(project, (JOINABLE | OTHERS)[name]), {}).source)
    expected = printed(project, "main.py")
    assert alone(program.source, tmp_path) == expected and not program.libraries
    if name in JOINABLE:
        assert not joined(program).modules and alone(joined(program).source, tmp_path) == expected


def test_arguments_and_settings_are_written_in_and_each_line_knows_its_origin(project, tmp_path):
    files = {"lib.py": "\n\nx = 5", "main.py": "import lib, os, sys\nprint(sys.argv[1:], os.environ['XLA_FLAGS'])"}
    found = bundle(project_of(project, files, ("--n", "it's")), {"XLA_FLAGS": "--x"})
    assert alone(found.source, tmp_path) == "['--n', \"it's\"] --x\n"
    assert found.origins[found.source.splitlines().index("    x = 5")] == (str(project / "lib.py"), 3)
    assert [block.name for block in modules.blocks(found.source)] == ["lib", "__main__"]


def test_skimming_leaves_what_ran_and_is_read_on_its_lines(project, run_trial):
    table = json.dumps([[i, 0.5] for i in range(300)], indent=1)
    files = {
        "lib.py": "def used(a):\n" + "    a = a + 0\n" * 300 + "    return a + 1\n"
        "def idle():\n    secret = 1\n    yield secret\nprint(len([idle]))",
        "main.py": f"import lib\ndef g(): return 1\nk = g()\nk = lib.used(2)\nT = {table}\nprint(k, len(T))",
    }
    whole = project_of(project, files)
    small = skimmed(whole, run_trial(whole.entry.source, calls_seen=True).details["called"], boldly=True)
    assert [text.count("\n") for text in small.texts.values()] == [text.count("\n") for text in whole.texts.values()]
    source = bundle(small, {}).source
    assert "secret" not in source and "g()" not in source and "299" not in source and "a + 0" not in source
    assert alone(source, project) == "1\n3 300\n"
