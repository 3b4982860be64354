import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from helpers import RECOMPILING, cli, write

from reducer.trials.cluster import Dispatcher, portable
from reducer.trials.local import Setup

distributed = pytest.importorskip("distributed")


def test_a_reduction_on_a_cluster_survives_a_killed_worker(project, forked_trials, few_passes, monkeypatch):
    def submit_and_kill(sender, *args, **options):
        """The second trial loses its worker, which by then has a server and the shipment."""
        future = submit(sender, *args, **options)
        chosen.extend(options.get("workers", ()))
        if "workers" in options and len(chosen) == 2:
            killed.append(psutil.Process(pids[chosen[0]]))
            assert killed[0].children()
            killed[0].kill()
        return future

    submit, chosen, killed = distributed.Client.submit, [], []
    monkeypatch.setattr(distributed.Client, "submit", submit_and_kill)
    write(project, {"model.py": RECOMPILING.replace("range(8)", "range(int(open('n.txt').read()))"), "n.txt": "4"})
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "memory_limit": 0,
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        words = ["model.py", "--oracle", "compiles>2", "--cluster", cluster.scheduler_address, "--json", "--no-explain"]
        pids = client.run(os.getpid)
        done = cli(project, *words)
    assert done.returncode == 0 and killed, done.stderr
    assert json.loads(done.stdout)["after"]["figure"] > 2
    assert "open(" not in (project / "model-repro" / "repro.py").read_text()


def test_trials_go_to_all_workers_however_many_threads_each_has():
    def trial(shipment):
        from distributed import Event, Queue, get_worker

        Queue("begun").put(get_worker().address)
        Event("end").wait(60)

    options = {"n_workers": 2, "threads_per_worker": 4, "processes": False, "dashboard_address": None}
    loopback = {"host": "127.0.0.1", "protocol": "tcp://"}
    with distributed.LocalCluster(**options, **loopback) as cluster, distributed.Client(cluster) as client:
        dispatcher, shipped = Dispatcher(client), client.submit(bytes, 10**7)
        with ThreadPoolExecutor(2) as pool:
            calls = [pool.submit(dispatcher.call, trial, shipped) for _ in range(2)]
            workers = {distributed.Queue("begun").get(60) for _ in calls}
            distributed.Event("end").set()
    assert len(workers) == 2


def test_a_worker_keeps_its_own_choice_of_devices():
    variables = {"CUDA_VISIBLE_DEVICES": "3", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    setup = Setup({}, Path("m.py"), Path(), device_variables=variables)
    assert portable(setup).device_variables == {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
