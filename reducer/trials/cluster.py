"""Runs trials on a Dask cluster. Workers need jax-reduce and the program's packages, and no shared file system."""

import contextlib
import sys
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from oracles.measurement import METRICS
from reducer.errors import ReduceError
from reducer.probe.variables import OF_ONE_MACHINE
from reducer.progress import Progress
from reducer.targets import compilers
from reducer.trials import releases, scratch
from reducer.trials.environment import Side, inspect
from reducer.trials.local import LocalExecutor, Setup
from reducer.trials.trial import Job, Trial

TIMES = [metric for metric in METRICS if metric.endswith("_time")]
MAX_SHIPPED_BYTES = 100_000_000
RETRIES = 3


@dataclass(frozen=True)
class Shipment:
    """All that a worker needs. It is sent once, and the worker keeps what it makes of it."""

    token: str
    setup: Setup
    jax_versions: dict[str, str]
    imported: set[str]
    files: dict[Path, bytes]
    baseline: Job
    baseline_figure: float


def portable(setup: Setup) -> Setup:
    """Without this machine's folders, and without its choice of devices, since each worker has its own."""
    variables = {name: value for name, value in setup.device_variables.items() if not OF_ONE_MACHINE.fullmatch(name)}
    return replace(
        setup, mirror=scratch.Mirror(), compile_cache=None, allow_write=(), search_path=(), device_variables=variables
    )


class Dispatcher:
    """Gives each call to the least busy worker. Dask would fill all threads of the one that holds the shipment."""

    def __init__(self, client: Any) -> None:
        self._client, self._calls, self._lock = client, Counter[str](), threading.Lock()

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        with self._lock:
            chosen = sorted(self._client.nthreads(), key=self._calls.__getitem__)[:1]
            self._calls.update(chosen)
        try:
            where = {"workers": chosen, "allow_other_workers": True} if chosen else {}
            return self._client.submit(function, *args, pure=False, retries=RETRIES, **where).result()
        finally:
            with self._lock:
                self._calls.subtract(chosen)


class ClusterExecutor:
    """Search trials go to the cluster. The first run and the confirmation stay on this machine."""

    def __init__(
        self, address: str, local: LocalExecutor, baseline: Job, measured_here: Trial, reads: list[str]
    ) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise ReduceError("--cluster needs Dask. Install this package with its `cluster` extra.") from None
        try:
            self._client = Client(address, set_as_default=False)
            self._client.wait_for_workers(1, timeout=600)
        except (OSError, ValueError, TimeoutError, RuntimeError) as error:  # the last, for missing TLS files
            raise ReduceError(f"Cannot reach a Dask cluster with workers at {address}: {error}") from None
        self._local, setup, self._dispatcher = local, local.setup, Dispatcher(self._client)
        self.width = len(self._client.nthreads())
        files = {path: path.read_bytes() for path in map(Path, reads) if path.stat().st_size <= MAX_SHIPPED_BYTES}
        versions = {name: inspect(side.python).versions["jax"] for name, side in setup.sides.items()}
        imported = releases.imported_packages(baseline.source, ())
        self._shipment = Shipment(
            self._client.id,
            portable(setup),
            versions,
            imported,
            files,
            baseline,
            measured_here.measurement.metrics.get(setup.focus, 0.0),
        )
        # As a task's result, it is made again if the worker that held it is lost.
        self._shipped = self._client.submit(lambda shipment: shipment, self._shipment, pure=False)

    def run(self, job: Job) -> dict[str, Any]:
        if job.fresh or job.test_script:
            return self._local.run(job)
        from distributed import KilledWorker
        from distributed.client import ClosedClientError

        try:
            return self._dispatcher.call(_run_on_worker, self._shipped, job)
        except KilledWorker:
            return {"seconds": 0.0, "error": "it brought down the workers that ran it"}
        except (OSError, CancelledError, ClosedClientError) as error:
            raise ReduceError(
                f"The Dask cluster was lost ({error!r}). Once it is back, the same command resumes."
            ) from None

    def close(self) -> None:
        self._local.close()
        with contextlib.suppress(Exception):  # it may be gone
            self._client.run(_forget, self._shipment.token, on_error="ignore")
        self._client.close()


class _Station:
    """A worker's own executor, and how its speed compares with the user's machine's."""

    def __init__(self, shipment: Shipment) -> None:
        self._folder = TemporaryDirectory(prefix="reduce-")
        root, setup = Path(self._folder.name).resolve(), shipment.setup
        cwd, program = scratch.inside(root, setup.cwd), scratch.inside(root, setup.program)
        for path, data in {**shipment.files, setup.program: b""}.items():
            scratch.inside(root, path).parent.mkdir(parents=True, exist_ok=True)
            scratch.inside(root, path).write_bytes(data)
        cwd.mkdir(parents=True, exist_ok=True)
        sides = {
            name: side_here(side, shipment.jax_versions[name], shipment.imported) for name, side in setup.sides.items()
        }
        mirror = scratch.plan([cwd, program.parent])
        self.executor = LocalExecutor(replace(setup, sides=sides, cwd=cwd, program=program, mirror=mirror))
        own = self.executor.run(shipment.baseline)
        if own.get("error"):
            raise ReduceError(f"The program fails on a worker of the cluster:\n{own['error']}")
        figure = own["metrics"].get(setup.focus, 0.0)
        self.speed = (
            shipment.baseline_figure / figure if setup.focus in TIMES and figure and not own["stopped"] else 1.0
        )

    def run(self, job: Job) -> dict[str, Any]:
        """Times go in and come out as they would be on the user's machine."""
        met, enough = (None if limit is None else limit / self.speed for limit in (job.stop.met, job.stop.enough))
        stop = replace(job.stop, met=met, enough=enough)
        result = self.executor.run(replace(job, stop=stop, time_limit=job.time_limit / min(self.speed, 1.0)))
        for figures in (result.get("metrics", {}), *result.get("computations", ()), *result.get("calls", {}).values()):
            figures.update({name: figures[name] * self.speed for name in (*TIMES, "time") if name in figures})
        return result

    def close(self) -> None:
        self.executor.close()
        self._folder.cleanup()


def side_here(side: Side, jax_version: str, imported: set[str]) -> Side:
    """The user's side on a worker, which has an interpreter and a target's compiler of its own."""
    own = inspect(sys.executable)
    python = own.path
    if own.versions["jax"] != jax_version:
        like = compilers.without_accelerators(own) if side.target else own
        python = releases.build(like, [f"jax=={jax_version}"], imported, Progress())
    here = Side(python, side.variables)
    return compilers.equipped(here, side.target, Progress()) if side.target else here


_stations: dict[str, _Station] = {}
_one_trial_at_a_time = threading.Lock()


def _run_on_worker(shipment: Shipment, job: Job) -> dict[str, Any]:
    with _one_trial_at_a_time:
        if shipment.token not in _stations:
            _stations[shipment.token] = _Station(shipment)
        return _stations[shipment.token].run(job)


def _forget(token: str) -> None:
    if station := _stations.pop(token, None):
        station.close()
