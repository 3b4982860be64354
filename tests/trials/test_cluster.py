import json
import subprocess

import psutil
import pytest
from helpers import COMMAND, RECOMPILING, write

distributed = pytest.importorskip("distributed")


def test_a_reduction_on_a_cluster_survives_a_killed_worker(project):
    write(project, {"model.py": RECOMPILING.replace("range(8)", "range(int(open('n.txt').read()))"), "n.txt": "8"})
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "memory_limit": 0,
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        words = ["model.py", "--oracle", "compiles>5", "--cluster", cluster.scheduler_address, "--json", "--no-explain"]
        process = subprocess.Popen([*COMMAND, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        assert any("| reducing" in line for line in process.stderr)
        workers = [psutil.Process(pid) for pid in client.run(lambda: __import__("os").getpid()).values()]
        next(worker for worker in workers if worker.children()).kill()
        output, errors = process.communicate()
    assert process.returncode == 0, errors
    assert json.loads(output)["after"]["figure"] > 5
    assert "open(" not in (project / "model-repro" / "repro.py").read_text()
