"""A warm interpreter that forks one trial at a time and holds it to its limits.

Reads a job per line of stdin and answers with a line. When stdin closes, however the tool ended,
it kills the trial, removes the scratch folder and exits.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import select
import shutil
import signal
import sys
import time
import traceback
from collections import Counter
from typing import Any, NoReturn

from . import processes, sandbox, trial

FLOOD_BYTES = 256 << 20  # trials/deaths.py names it
WEIGH_EVERY = 0.1
# A trial reports what it has when its time is up; this is for one that no longer can.
KILL_AFTER = 3.0
# jax imports these on first use, which every trial would pay for.
LAZY_IMPORTS = (
    "numpy.random",
    "jax.numpy",
    "jax._src.compilation_cache",
    "jax._src.lax.control_flow",
    "jaxlib.mlir.dialects.mhlo",
    "jaxlib.mlir.dialects.builtin",
)


def main(scratch: str, fences: str, *preload: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    processes.adopt_orphans()
    try:
        if len(preload) > 1:  # a library may write its settings as it is imported
            sandbox.landlock(**json.loads(fences))
        print(json.dumps({"forkable": _warm_up(preload)}), file=replies, flush=True)
        for line in sys.stdin:
            print(json.dumps(_supervise(json.loads(line), replies.fileno())), file=replies, flush=True)
    except (BrokenPipeError, EOFError):
        pass
    finally:
        processes.kill_descendants()
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)


def _warm_up(modules: tuple[str, ...]) -> bool:
    """False if an import started a back end, whose threads and devices would not survive a fork."""
    if not modules:
        return True
    for name in (*modules, *LAZY_IMPORTS):
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    gc.collect()
    gc.freeze()
    return not getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None)


def _supervise(job: dict[str, Any], replies: int) -> dict[str, Any]:
    (stdout, to_stdout), (stderr, to_stderr) = os.pipe(), os.pipe()
    started = time.monotonic()
    pid = os.fork()
    if pid == 0:
        os.close(replies)
        _become_trial(job, to_stdout, to_stderr)
    os.close(to_stdout)
    os.close(to_stderr)
    tails = {stdout: b"", stderr: b""}
    workers: Counter[int] = Counter()
    status, killed = _wait(pid, job, tails, workers)
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    processes.kill_descendants()
    for pipe in tails:
        os.close(pipe)
    return {
        "status": status,
        "killed": killed,
        "has_workers": any(seen > 1 for seen in workers.values()),
        "seconds": time.monotonic() - started,
        "stdout": tails[stdout].decode(errors="replace"),
        "stderr": tails[stderr].decode(errors="replace"),
    }


def _wait(pid: int, job: dict[str, Any], tails: dict[int, bytes], seen: Counter[int]) -> tuple[int | None, str | None]:
    """Collects the end of the trial's output, and counts its processes that have jax.

    Returns its exit status, or which limit it broke.
    """
    deadline = time.monotonic() + job["time_limit"] + KILL_AFTER
    next_weighing = time.monotonic() + WEIGH_EVERY
    pipes, written, status = list(tails), 0, None
    while True:
        patience = 0 if status is not None else WEIGH_EVERY if pipes else 0.002
        ready = select.select([sys.stdin.fileno(), *pipes], [], [], patience)[0]
        if sys.stdin.fileno() in ready:
            raise EOFError
        for pipe in ready:
            chunk = os.read(pipe, 1 << 16)
            written += len(chunk)
            tails[pipe] = (tails[pipe] + chunk)[-job["output_limit"] :]
            if not chunk:
                pipes.remove(pipe)
        if status is not None and not ready:
            return status, None
        if status is None and (ended := os.waitpid(pid, os.WNOHANG))[0]:
            status = os.waitstatus_to_exitcode(ended[1])
        now = time.monotonic()
        if now > deadline:
            return None, "time"
        # An edit may make a loop endless. The user's own program may print all that it likes.
        if written > FLOOD_BYTES and not job["original"]:
            return None, "output"
        if now > next_weighing:
            next_weighing = now + WEIGH_EVERY
            family = processes.descendants()
            seen.update(other for other in family if other != pid and seen[other] < 2 and processes.has_jax(other))
            if sum(family.values()) > job["memory_limit"]:
                return None, "memory"


def _become_trial(job: dict[str, Any], stdout: int, stderr: int) -> NoReturn:
    try:
        os.setsid()
        processes.die_with_parent()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        os.chdir(job["cwd"])
        os.environ.update(job["variables"])
        if job["command"]:
            sandbox.landlock(job["writable"], job["network"])
            os.execv(job["command"][0], job["command"])
        if job["fresh"]:
            os.execv(sys.executable, [sys.executable, sys.argv[0], "run", job["job_file"]])
        trial.main(job["job_file"])
    except BaseException:
        traceback.print_exc()
    os._exit(1)
