"""Runs one program as `python program.py` would, and writes what it measured."""

from __future__ import annotations

import ast
import builtins
import contextlib
import dis
import importlib.machinery
import importlib.util
import json
import math
import os
import sys
import tempfile
import threading
import time
import traceback
import types
from typing import Any, NoReturn

from . import findings, jax_hooks, overlay, ownership, sandbox, variables
from .calls import CallTimer
from .costs.messages import QUICK, Mechanism
from .growth import Growth
from .hints import Hints
from .load import Load
from .memory import peak_resident_bytes
from .observer import Observer
from .outcome import Outcome
from .ownership import is_importing_a_library, is_users
from .quiet import Quiet
from .recorder import Record, Recorder
from .sampler import Sampler

WATCH_EVERY = 0.05
# Of a trial's time, at most this share is kept back to study a program that does not end.
INVESTIGATION_SHARE = 0.2
# Watching a program doubles the depth of its expressions.
COMPILE_DEPTH = 10_000
exit_now = os._exit


class Trial:
    def __init__(self, job: dict[str, Any]) -> None:
        self.job = job
        ownership.INSTALLED += job["libraries"]
        self.recorder = Recorder(is_users)
        self.hints = Hints(self.recorder) if job["diagnose"] else None
        self.observer = Observer(self.recorder.clock) if job["observe"] else None
        self.timer = CallTimer(
            job["calls"], self.recorder, job["repeat_calls"] and not job["lift"], self._on_calls_measured
        )
        self.module = types.ModuleType("__main__")
        samples_python = job["focus"] == "wall_time" and not job["calls"] and not job["plain"]
        if job["inquiry"] and job["focus"] in ("compile_time", "trace_time"):
            sought = job["inquiry"]["sought"]  # sampling slows tracing, which a candidate's figure should be spared
            samples_python = not sought or sought["mechanism"] == Mechanism.SLOW_TO_TRACE
        self.sampler = Sampler(self.recorder) if samples_python else None
        self.growth = Growth(self.recorder) if "memory_growth" in job["metrics_read"] else None
        self.outcome: Outcome | None = None
        self.refused: list[str] = []
        self.ends_with = ""
        self.failed_a_check = False
        self.reads: set[str] = set()
        self.loaded: dict[str, dict[str, None]] = {}
        self.called: dict[tuple[str, int], str | None] = {}
        """The user's functions that ran, each with the whole number that it always gave, if it did."""
        self.variables = variables.watch(is_users, job["variables"])
        self.idle_memory = peak_resident_bytes()
        self._pid, self._started = os.getpid(), time.monotonic()
        self._hooks: jax_hooks.Hooks | None = None
        self._met_at: float | None = None
        self._finishing = threading.Lock()

    def run(self) -> NoReturn:
        job = self.job
        sys.dont_write_bytecode = True
        tempfile.tempdir = None
        sandbox.landlock(job["writable"], job["network"])
        self.refused = sandbox.audit(job["writable"], job["network"], self._on_read, job["root"])
        if job["written_in"]:
            sys.addaudithook(self._refuse_the_files)
        os._exit = self._on_exit
        overlay.keep_resolved_paths_inside(job["root"])
        sys.argv = [job["program"], *job["args"]]
        sys.path[:0] = job["search_path"]
        vars(self.module).update(__file__=job["program"], __package__=job["package"] or None)
        self._launcher, sys.modules["__main__"] = sys.modules["__main__"], self.module
        threading.Thread(target=self._watch, daemon=True).start()
        try:
            code = self._compile(job["program"], observe=True)
            self._await_jax()
            self._watch_local_modules()
            if job["calls_seen"]:
                self._note_calls()
            if job["results"]:
                self.outcome = Outcome(self.recorder, job)
            self.recorder.clock.restart()
            if self.sampler:
                self.sampler.start()
            if job["package"]:
                importlib.import_module(job["package"])  # as `python -m` does
            exec(code, vars(self.module))
        except SystemExit as stop:
            if stop.code not in (None, 0):
                self._fail(stop, f"it exited with {stop.code!r}")
        except BaseException as error:
            self._fail(error, _users_traceback(error))
        self._join_threads()
        if job["plain"]:
            jax_hooks.await_all_arrays()
        self.finish()

    def _fail(self, error: BaseException, text: str) -> NoReturn:
        self.ends_with, self.failed_a_check = type(error).__name__, _is_the_programs_own(error)
        self.finish(error=None if self.recorder.watcher and self.recorder.watcher.explains(error) else text)

    def _watcher(self) -> Any:
        recorder, job = self.recorder, self.job
        if job["focus"] not in ("error", "nan", "mismatch"):
            return None
        from .faults import errors, nans, pairs, results

        if job["focus"] == "error":
            return errors.Errors(recorder, job, lambda: findings.about_the_run(self))
        if job["focus"] == "nan":
            return nans.Nans(recorder, job)
        return pairs.Pairs(recorder, job, self._on_calls_measured) if job["calls"] else results.Results(recorder, job)

    def _stand_in(self) -> Any:
        if not self.job["target"]:
            return None
        from .target.messages import Target
        from .target.stand_in import StandIn

        stand_in = StandIn(Target(**self.job["target"]), self.recorder, self.finish)
        stand_in.install()
        return stand_in

    def _investigation(self) -> Any:
        if not self.job["inquiry"]:
            return None
        try:
            from .costs.investigation import Investigation
            from .twins.retracing import wrap_transformations

            wrap_transformations()
        except (ImportError, AttributeError) as error:
            self.recorder.warnings.append(f"This jax does not fit the probe ({error}), so no line can be named.")
            return None
        return Investigation(self.recorder, self.job)

    def _compile(self, path: str, observe: bool = False) -> types.CodeType:
        with open(path, "rb") as file:
            source = importlib.util.decode_source(file.read())
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, COMPILE_DEPTH))
        try:
            tree = ast.parse(source, path)
            if self.observer and observe:
                self.observer.instrument(tree, source)
            if self.timer.names:
                self.timer.visit(tree)
            if self.growth:
                self.growth.visit(tree)
            return compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)
        finally:
            sys.setrecursionlimit(limit)

    def _await_jax(self) -> None:
        """Hooks jax when the program first imports it, so that its `os.environ` lines count, in a fork too."""
        real_import, preloaded, before = builtins.__import__, "jax" in sys.modules, dict(os.environ)
        entered = False

        def watching_import(name: str, *args: Any, **kwargs: Any) -> Any:
            nonlocal entered
            top = name.partition(".")[0]
            if entered or not (top == "jax" or top in self.job["preloaded"] and top != "numpy"):
                with self.recorder.clock.paused() if top == "numpy" else contextlib.nullcontext():
                    return real_import(name, *args, **kwargs)
            entered = True
            with self.recorder.clock.paused():
                real_import("jax")
                builtins.__import__ = real_import
                if preloaded:
                    jax_hooks.apply_variables({k: v for k, v in os.environ.items() if before.get(k) != v})
                self.recorder.stand_in = self._stand_in()
                self.recorder.watcher = self._watcher()
                self.recorder.investigation = self._investigation()
                self._hooks = jax_hooks.install(self.recorder, self.job, self._check_stop)
                # Synthetic arrays should give the same module in each trial. A repro must hold for any.
                real_import("numpy.random").random.seed(None if self.job["alone"] else 0)
                self.idle_memory, self.recorder.load = peak_resident_bytes(), Load()
                return real_import(name, *args, **kwargs)

        builtins.__import__ = watching_import

    def _watch_local_modules(self) -> None:
        """Also those that are loaded by their path, or whose name another takes later."""
        loader: Any = importlib.machinery.SourceFileLoader
        get_code = loader.get_code

        def watched(own: Any, name: str) -> Any:
            if not is_users(own.path):
                return get_code(own, name)
            self.loaded.setdefault(name, {})[os.path.abspath(own.path)] = None
            return self._compile(own.path) if self.timer.names or self.growth else get_code(own, name)

        loader.get_code = watched

    def _note_calls(self) -> None:
        def on_call(frame: Any, event: str, value: Any) -> Any:
            code = frame.f_code
            if code.co_name == "<module>" or not is_users(code.co_filename):
                return None
            frame.f_trace_lines = False
            if event == "return":
                place, plain = (code.co_filename, code.co_firstlineno), repr(value) if type(value) is int else ""
                self.called[place] = plain if self.called.get(place) in (None, plain) else ""
            self.called.setdefault((code.co_filename, code.co_firstlineno), None)
            return on_call

        threading.settrace(on_call)
        sys.settrace(on_call)

    def _join_threads(self) -> None:
        if pools := sys.modules.get("concurrent.futures.thread"):
            pools._python_exit()  # as at Python's exit, the work that was submitted is finished
        for thread in threading.enumerate():
            # The threads that serve a pool of processes are only woken when the interpreter exits.
            pooled = type(thread).__module__.startswith("concurrent")
            if thread is not threading.current_thread() and not thread.daemon and not pooled:
                thread.join()

    def _on_read(self, path: str) -> None:
        if len(self.reads) < 1000 and not path.endswith((".py", ".pyc")) and not is_importing_a_library():
            self.reads.add(os.path.abspath(path))

    def _refuse_the_files(self, event: str, args: tuple[Any, ...]) -> None:
        """A candidate has its own copy of each module, and must not live on the file when that copy is cut."""
        if event == "exec" and getattr(args[0], "co_name", "") == "<module>":
            path = os.path.abspath(args[0].co_filename).removeprefix(self.job["root"])
            if path in self.job["written_in"]:
                raise RuntimeError(f"it loads {path} from its file")

    def _on_exit(self, status: int) -> NoReturn:
        if os.getpid() != self._pid:
            exit_now(status)
        self.finish(error=f"it exited with {status}" if status else None)

    def _on_calls_measured(self) -> None:
        if self.job["lift"]:
            self.finish(stopped="enough")
        if self._met_at is None:
            self._met_at = time.monotonic()

    def _watch(self) -> None:
        limit = self.job["time_limit"]
        if self.job["inquiry"] and not self.job["inquiry"]["sought"]:
            limit -= min(QUICK, INVESTIGATION_SHARE * limit)
        while True:
            time.sleep(WATCH_EVERY)
            if time.monotonic() - self._started > limit or os.path.exists(self.job["stop_file"]):
                self.finish(stopped="time")
            # Lifting traces, which is for the program's own thread to do.
            if not self.job["lift"]:
                self._check_stop()

    def _check_stop(self, long_wait_ahead: bool = False) -> None:
        """Ends the trial once its verdict is certain."""
        job, recorder = self.job, self.recorder
        if recorder.is_unseen:
            return
        if (
            0 < job["stop_after_executions"] <= recorder.executions
            or recorder.watcher
            and recorder.watcher.has_seen_enough
        ):
            self.finish(stopped="enough")
        if recorder.capture:
            if not job["calls"] and recorder.capture.functions:
                self.finish(stopped="enough")
        elif job["before_xla"] and any(r.inlined and self._may_be_the_culprit(r) for r in recorder.ranked("compiles")):
            self.finish(stopped="enough")
        if job["enough"] is not None:
            figure = self._figure(at_least=job["enough"] if job["grace"] is None else job["met"])
            if figure >= job["enough"] or long_wait_ahead and job["grace"] is not None and figure > job["met"]:
                self.finish(stopped="enough")
            if figure > job["met"] and self._met_at is None and not recorder.in_flight_for(job["focus"]):
                self._met_at = time.monotonic()
        if self._met_at is not None and job["grace"] is not None and time.monotonic() - self._met_at > job["grace"]:
            self.finish(stopped="grace")

    def _figure(self, at_least: float) -> float:
        """As it will be reported. Below `at_least` a bound will do, which takes the program's thread no time."""
        recorder, focus = self.recorder, self.job["focus"]
        figure = self.growth.figure() if self.growth and focus == "memory_growth" else recorder.figure(focus)
        if figure < at_least:
            return figure
        if not self.job["culprit_only"]:
            return Quiet(recorder).total(focus) if focus.endswith("_time") else figure
        culprit = next(filter(self._may_be_the_culprit, recorder.ranked(focus)), None)
        if figure - (culprit.figure(focus, recorder.clock.now()) if culprit else 0.0) > self.job["rivals_cost"]:
            return math.inf
        return Quiet(recorder).of(culprit, focus) if culprit else 0.0

    def _may_be_the_culprit(self, record: Record) -> bool:
        is_rival = any(line in self.job["rival_lines"] for _, line in record.stack)
        return self.job["culprit"] in ("", record.name) and not is_rival

    def finish(self, error: str | None = None, stopped: str | None = None) -> NoReturn:
        if os.getpid() != self._pid:
            exit_now(bool(error))  # a fork that the program made
        self._finishing.acquire()
        try:
            with self.recorder.clock.paused():
                found = findings.collect(self, failed=bool(error), ended=not stopped)
                with open(self.job["result_file"], "w") as file:
                    json.dump({"error": error, "stopped": stopped, **found}, file)
                _flush()
                if self.recorder.investigation and self._hooks and not error:
                    self._investigate(self._hooks, bool(stopped), found["metrics"])
        except BaseException:
            traceback.print_exc()
        _flush()
        exit_now(0)

    def _investigate(self, hooks: jax_hooks.Hooks, was_stopped: bool, metrics: dict[str, float]) -> None:
        hooks.remove()
        if self.sampler:
            self.sampler.is_stopped = True
        self.recorder.investigation.run(time.monotonic() - self._started, was_stopped, metrics, lambda: exit_now(0))


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def _is_the_programs_own(error: BaseException) -> bool:
    """It comes from an `assert`, a `raise` or a `sys.exit` in the user's code."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if not (last and is_users((code := last.tb_frame.f_code).co_filename)):
        return False
    return isinstance(error, SystemExit) or code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]


def _users_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(os.path.dirname(__file__))]
    text = "".join(part for part in report.format(chain=False) if "JAX_TRACEBACK_FILTERING" not in part)
    return text.rstrip("-\n")[-4000:].encode(errors="backslashreplace").decode()


def main(job_file: str) -> None:
    with open(job_file) as file:
        job = json.load(file)
    Trial(job).run()
