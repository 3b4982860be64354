import json

import numpy as np
import pytest
from helpers import cli, write

import reducer

pytestmark = pytest.mark.usefixtures("quick_compiles")

SAME_STREAM = """
from oracles import Oracle, Verdict
class Secret(Oracle):
    def judge(self, sides):
        return Verdict(sides.b.stdout.strip() == "[ 7 11 13]")
"""


def test_data_that_only_the_real_file_can_give_is_shipped_only_on_request(project, forked_trials):
    np.save("table.npy", np.array([7, 11, 13]))
    write(project, {"m.py": "import numpy as np\nspare = 1\nprint(np.load('table.npy'))\n", "o.py": SAME_STREAM})
    refused = cli(project, "m.py", "--oracle", "o.py:Secret", "--no-explain")
    assert refused.returncode == 3 and "--keep-data" in refused.stderr and not (project / "m-repro").exists()
    kept = cli(project, "m.py", "--oracle", "o.py:Secret", "--no-explain", "--keep-data", "--json")
    assert json.loads(kept.stdout)["data"] == ["table.npy"] and (project / "m-repro" / "table.npy").exists()


def test_a_computation_that_a_library_builds_is_lifted_to_plain_jax(project, forked_trials, monkeypatch):
    library = """
        import jax, jax.numpy as jnp
        def spread(n):
            return jax.jit(lambda x: jnp.sort(jnp.tanh(x)[:, None] * x, axis=1)[:, 3] + 1)(jnp.arange(float(n)))
    """
    oracle = """
        from oracles import Needs, Oracle, Verdict
        class Sorts(Oracle):
            needs = Needs(focus="peak_memory")
            def judge(self, sides):
                return Verdict("sort" in sides.b.culprit("peak_memory").operations)
    """
    write(project.parent, {"site-packages/fancylib.py": library})
    write(project, {"m.py": "import fancylib\nprint(fancylib.spread(50))\n", "o.py": oracle})
    monkeypatch.setenv("PYTHONPATH", str(project.parent / "site-packages"))
    result = reducer.reduce("m.py", "o.py:Sorts", explain=False)
    repro = (project / "m-repro" / "repro.py").read_text()
    assert result["notes"] == {"lifted": "trace"}
    assert "sort" in repro and "fancylib" not in repro and "tanh" not in repro
