"""Runs trials on this machine."""

import contextlib
import errno
import json
import math
import os
import re
import shutil
import threading
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from reducer.probe import overlay
from reducer.probe.target.messages import FOR_TPU
from reducer.program import size
from reducer.program.place import PROGRAM_FILE
from reducer.trials import deaths, host, scratch
from reducer.trials.environment import SETTING_PREFIXES, Side
from reducer.trials.trial import Job
from reducer.trials.worker import Start, Worker

IMPORTED_MODULE = re.compile(r"^(?:    )?(?:from|import) (\w[\w.]*)", re.MULTILINE)
SETTING = re.compile(
    r"""^ *os\.environ(?:\[|\.setdefault\()['"](\w+)['"](?:\] ?= ?|, )['"]([^'"\\]*)['"]""", re.MULTILINE
)
# With less than this free, a trial that failed may have failed for that.
FULL_DISK = 1 << 20
CHILDREN = (
    "The program has child processes with jax loaded. What JAX does in them is not measured: "
    "if the slowdown is there, call that code in the main process."
)
NO_REPLY: dict[str, Any] = {
    "status": None,
    "killed": None,
    "seconds": 0.0,
    "stdout": "",
    "stderr": "",
    "has_workers": False,
}
FOR_THE_PROBE = (
    *("original", "fresh", "alone", "calls", "observe", "calls_seen", "diagnose", "results", "lift", "hlo"),
    *("output_limit", "reuse_compiles", "reuse_eager", "plain"),
)


@dataclass(frozen=True)
class Setup:
    """What all trials of one program share."""

    sides: Mapping[str, Side]
    program: Path
    cwd: Path
    search_path: tuple[Path, ...] = ()
    package: str = ""
    args: tuple[str, ...] = ()
    settings: Mapping[str, str] = field(default_factory=dict)
    modules: tuple[str, ...] = ()
    """The files of the local modules, which candidates have written in."""
    device_variables: Mapping[str, str] = field(default_factory=dict)
    """Those that the program set itself. They hold for every candidate, also once it has lost that line."""
    mirror: scratch.Mirror = scratch.Mirror()
    focus: str = "wall_time"
    reads: tuple[str, ...] = ()
    await_every_run: bool = False
    repeat_calls: bool = False
    custom_metrics: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    tolerance: float | None = None
    ends_with: str = ""
    """The exception with which the program answers its own NaN or mismatch. Candidates may do the same."""
    test_script: Path | None = None
    allow_write: tuple[Path, ...] = ()
    allow_network: bool = False
    compile_cache: Path | None = None


def default_width(peak_memory: float, platform: str) -> int:
    """What the cores, the memory and the devices allow."""
    if platform not in ("", "cpu"):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores, 8, int(host.free_memory() / (2 * max(peak_memory, 5e8)))))


def room_on_the_device(platform: str, variables: Mapping[str, str]) -> float:
    """For how many processes. Unless its variables say otherwise, each takes most of a GPU's memory as it starts."""
    if platform != "gpu":
        return math.inf if platform in ("", "cpu") else 1
    grows = variables.get("XLA_PYTHON_CLIENT_PREALLOCATE", "").lower() in ("false", "0")
    if grows or variables.get("XLA_PYTHON_CLIENT_ALLOCATOR", "").lower() == "platform":
        return math.inf
    share = variables.get("XLA_CLIENT_MEM_FRACTION") or variables.get("XLA_PYTHON_CLIENT_MEM_FRACTION")
    # Each process needs some memory beside its share, so shares that fill the GPU exactly do not fit.
    return max(1, math.ceil(1 / float(share)) - 1) if share and float(share) else 1


class LocalExecutor:
    def __init__(self, setup: Setup, width: int = 1) -> None:
        self.setup, self.width = setup, width
        self.memory_limit = 0.9 * host.free_memory()
        if not any(side.target for side in setup.sides.values()):
            host.make_the_gpus_files()
        self._state = threading.Condition()
        self._running: set[int] = set()
        self._exclusive_waiting = 0
        self._exclusive_running = self._closed = False
        self._workers: dict[tuple[int, str, Start], Worker] = {}
        self._libraries: tuple[str, ...] = ()

    def run(self, job: Job) -> dict[str, Any]:
        with self._slot(job.exclusive) as slot:
            worker = self._worker(slot, job)
            folder = worker.scratch / "trial"
            try:
                result = self._run_in(folder, worker, job)
                if result.get("error") and shutil.disk_usage(folder).free < FULL_DISK:
                    raise OSError(
                        errno.ENOSPC, "The disk of the trials' scratch folders is full", str(folder.parents[1])
                    )
            finally:
                shutil.rmtree(folder, ignore_errors=True)
            if self._closed:
                raise InterruptedError("the executor was closed")
            return result

    def cut_short(self) -> None:
        """The trials that are running report what they have."""
        for worker in list(self._workers.values()):
            (worker.scratch / "stop").touch()

    def close(self) -> None:
        with self._state:
            self._closed = True
            self._state.notify_all()
        for worker in list(self._workers.values()):
            worker.close()

    @contextlib.contextmanager
    def _slot(self, exclusive: bool) -> Iterator[int]:
        def may_start() -> bool:
            if exclusive:
                return not self._running
            return len(self._running) < self.width and not self._exclusive_waiting and not self._exclusive_running

        with self._state:
            self._exclusive_waiting += exclusive
            self._state.wait_for(lambda: self._closed or may_start())
            self._exclusive_waiting -= exclusive
            if self._closed:
                raise InterruptedError("the executor was closed")
            slot = min(set(range(self.width)) - self._running)
            self._running.add(slot)
            self._exclusive_running = exclusive
        try:
            yield slot
        finally:
            with self._state:
                self._running.remove(slot)
                self._exclusive_running = False
                self._state.notify_all()

    def _worker(self, slot: int, job: Job) -> Worker:
        """A candidate without libraries gets a server without them: importing one may change what JAX does."""
        packages = set(size.libraries(job.source).values())
        libraries = [module for module in IMPORTED_MODULE.findall(job.source) if module.partition(".")[0] in packages]
        if libraries and not job.original:
            self._libraries = self._libraries or tuple(dict.fromkeys(libraries))
        warm = [] if job.fresh or job.test_script else [("jax", *self._libraries)] * bool(libraries) + [("jax",)]
        setup, side = self.setup, self.setup.sides[job.side]
        writable = tuple(map(str, filter(None, [setup.compile_cache, *setup.allow_write])))
        if setup.compile_cache:
            setup.compile_cache.mkdir(exist_ok=True)
        for preload in (*warm, ()):
            # A library reads some variables only as it is imported, which in a fork is before the program's first line.
            early = _set_before_imports(job.source, packages) if len(preload) > 1 else {}
            variables = tuple({**setup.device_variables, **early, **side.variables, **_for_the_target(side)}.items())
            # Only a server with libraries is fenced in itself. Every trial puts up its own fences.
            fences = (writable, setup.allow_network) if len(preload) > 1 else ((), False)
            key = (slot, job.side, Start(preload, variables, *fences))
            if key not in self._workers or not self._workers[key].alive:
                self._workers[key] = Worker(side.python, key[2])
            if self._workers[key].forkable:
                break
        return self._workers[key]

    def _run_in(self, folder: Path, worker: Worker, job: Job) -> dict[str, Any]:
        setup, root = self.setup, folder / "root"
        cwd, program = self._lay_out(root, job)
        (folder / "tmp").mkdir()
        side = setup.sides[job.side]
        cache = setup.compile_cache / job.side if setup.compile_cache and not job.alone else None
        if cache:
            cache.mkdir(parents=True, exist_ok=True)
        variables = {
            "TMPDIR": str(folder / "tmp"),
            "MPLCONFIGDIR": str(folder / "tmp"),
            "TPU_LOG_DIR": str(folder / "tmp"),
            "MPLBACKEND": "Agg",
            "PWD": str(cwd),
        }
        variables |= {"PATH": f"{Path(side.python).parent}{os.pathsep}{os.environ.get('PATH', '')}"}
        variables |= setup.settings if job.original else setup.device_variables
        variables |= {**side.variables, **_for_the_target(side), **dict(job.variables)}
        in_mirror = [scratch.inside(root, path) if path in setup.mirror.folders else path for path in setup.search_path]
        request = {
            **{name: getattr(job, name) for name in FOR_THE_PROBE},
            **{name: getattr(job.stop, name) for name in ("met", "grace", "enough", "culprit_only", "culprit")},
            **{name: getattr(job.stop, name) for name in ("before_xla", "culprit_line", "rival_lines", "rivals_cost")},
            "side_variables": [name for other in setup.sides.values() for name in other.variables],
            **{name: getattr(setup, name) for name in ("focus", "await_every_run", "repeat_calls", "custom_metrics")},
            **{name: getattr(setup, name) for name in ("tolerance", "ends_with")},
            "metrics_read": (setup.focus, *setup.reads),
            "libraries": side.checkouts,
            "target": side.target and asdict(side.target),
            "root": str(root),
            "written_in": () if job.original else setup.modules,
            "stop_after_executions": job.stop.executions,
            "program": str(program),
            "cwd": str(cwd),
            "args": next(args for args in (job.args, side.args, setup.args) if args is not None)
            if job.original
            else (),
            "search_path": list(map(str, [cwd] if job.alone else in_mirror)),
            "package": setup.package if job.original else "",
            "variables": variables,
            "command": self._test_command() if job.test_script else None,
            "preloaded": [module.partition(".")[0] for module in worker.preload],
            "cache": cache and str(cache),
            "own_folders": [str(folder / "tmp"), *map(str, filter(None, [cache]))],
            "writable": list(map(str, filter(None, [folder, cache, *_shared_folders(job), *setup.allow_write]))),
            "inquiry": job.inquiry and asdict(job.inquiry),
            "studies_file": str(folder / "studies.json"),
            "network": setup.allow_network,
            "time_limit": job.time_limit,
            "memory_limit": self.memory_limit,
            "stop_file": str(worker.scratch / "stop"),
            "last_words_file": str(folder / "last-words.json"),
            "job_file": str(folder / "job.json"),
            "result_file": str(folder / "result.json"),
        }
        if job.test_script:
            request["cwd"] = str(program.parent)
        (folder / "job.json").write_text(json.dumps(request))
        reply = worker.run(request) or NO_REPLY
        result = {name: reply[name] for name in ("seconds", "stdout", "stderr")}
        if job.test_script:
            return result | {"metrics": {"test_status": -1 if reply["status"] is None else reply["status"]}}
        found = _read(folder / "result.json", root)
        if found is None and setup.focus == "error" and deaths.is_fatal(reply):
            found = deaths.as_fault(reply, _read(folder / "last-words.json", root) or {})
        if found is None:
            return result | deaths.as_error(reply)
        result |= found | {"warnings": found.get("warnings", []) + [CHILDREN] * reply["has_workers"]}
        result["has_workers"] = reply["has_workers"]
        if investigation := _read(folder / "studies.json", root):
            result |= {"investigation": investigation, "seconds": investigation["program_seconds"]}
        _name_the_program(result, str(program).removeprefix(str(root)))
        return result

    def _lay_out(self, root: Path, job: Job) -> tuple[Path, Path]:
        """Returns the working directory and the program's file."""
        setup = self.setup
        if job.alone:
            cwd, program = root / "repro", root / "repro" / "repro.py"
            cwd.mkdir(parents=True)
            for name in job.data:
                (cwd / name).parent.mkdir(parents=True, exist_ok=True)
                (cwd / name).symlink_to(setup.cwd / name)
        else:
            setup.mirror.build(root)
            cwd, program = scratch.inside(root, setup.cwd), scratch.inside(root, setup.program)
            for folder in (cwd, program.parent):
                folder.mkdir(parents=True, exist_ok=True)
            program.unlink(missing_ok=True)  # it may be a link to the user's file
            for name, text in job.files:
                overlay.make_own(str(path := scratch.inside(root, Path(name))), str(root), True, keep_content=False)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8")
        program.write_text(job.source, encoding="utf-8")
        return cwd, program

    def _test_command(self) -> list[str]:
        script = str(self.setup.test_script)
        runner = (
            []
            if os.access(script, os.X_OK)
            else [self.setup.sides["b"].python if script.endswith(".py") else "/bin/sh"]
        )
        return [*runner, script]


def _for_the_target(side: Side) -> dict[str, str]:
    """Set from a process's start: a child process or a test script finds the compiler too, and has no probe in it."""
    if not side.target:
        return {}
    variables = dict(FOR_TPU) if side.target.platform == "tpu" else {}
    if side.target.packages:
        own = side.variables.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [own, side.target.packages]))
    return variables


def _shared_folders(job: Job) -> list[str]:
    """Through which a trial hands files to the tool, or to later trials."""
    inquiry = [job.inquiry.folder, job.inquiry.machine_folder] if job.inquiry else []
    return [*job.writable, *inquiry, *([job.results.folder] if job.results else [])]


def _set_before_imports(source: str, packages: Collection[str]) -> dict[str, str]:
    first = next(line for line in IMPORTED_MODULE.finditer(source) if line[1].partition(".")[0] in packages)
    return {
        name: value
        for name, value in SETTING.findall(source, 0, first.start())
        if not name.startswith(SETTING_PREFIXES)
    }


def _read(file: Path, root: Path) -> dict[str, Any] | None:
    """Paths go back to what the user would call them."""
    try:
        return json.loads(file.read_text().replace(json.dumps(str(root))[1:-1], ""))
    except (OSError, ValueError):
        return None


def _name_the_program(result: dict[str, Any], own: str) -> None:
    fault = result.get("fault", {})
    culprits = [found["culprit"] for found in (fault, *result.get("compared", ())) if "culprit" in found]
    for computation in (
        *result.get("computations", ()),
        *result.get("python", ()),
        *culprits,
        *fault.get("rivals", ()),
    ):
        computation["stack"] = [(PROGRAM_FILE if file == own else file, line) for file, line in computation["stack"]]
