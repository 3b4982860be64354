"""All that a program gives out, by which `fix` tells whether a patch keeps its behaviour.

That is stdout, stderr, the files that it writes, and the values that it ends with. Each is stored whole in the job's
folder, named after its digest, and the trial's result lists them.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import gc
import hashlib
import io
import logging
import os
import stat
import sys
from collections.abc import Callable, Iterator
from typing import Any

from . import steady
from .contents import DELETED, Contents, is_code
from .conversions import Conversions
from .ownership import is_users
from .recorder import Recorder

# The module's frame and `main`'s. Their variables live to the end anyway, so holding on to them changes nothing.
OUTER_FRAMES = 2
STREAMS = {"stdout": 1, "stderr": 2}


class Outcome:
    """Made just before the program's first line runs."""

    def __init__(self, recorder: Recorder, job: dict[str, Any]) -> None:
        self._recorder, self._job = recorder, job
        self._folder, seed, start, skewed = job["results"]
        self._frames: dict[Any, Any] = {}
        self._at_exit: list[Callable[[], Any]] = []
        self._files_before = self._files()
        recorder.on_trace.append(self._hold_outer_frames)
        for name, descriptor in STREAMS.items():
            os.dup2(os.open(os.path.join(self._folder, name), os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
        self._keep_exit_handlers()
        self._conversions = Conversions()
        _silence_jax()
        steady.seed_chance(seed)
        self._clock = steady.SteadyClock(start, skewed)
        self._clock.install()

    def report(self, main: dict[str, Any]) -> dict[str, Any]:
        self._end_as_python_would()
        given_out = {name: self._store(contents) for name, contents in (*self._printed(), *self._written())}
        values = {name: self._store(contents) for name, contents in (*self._values(main), *self._conversions.made())}
        return {"outcome": {"given_out": given_out, "values": values, "read_the_clock": self._clock.was_read}}

    def _hold_outer_frames(self, record: Any, function: Any) -> None:
        for frame in self._recorder.users_frames()[-OUTER_FRAMES:]:
            self._frames.setdefault(frame.f_code, frame)

    def _keep_exit_handlers(self) -> None:
        def register(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            if is_users(sys._getframe(1).f_code.co_filename):
                self._at_exit.append(functools.partial(function, *args, **kwargs))
            return function

        atexit.register = register  # type: ignore[assignment]

    def _end_as_python_would(self) -> None:
        """A trial leaves abruptly, which would lose what is written at exit, or is still in a buffer."""
        for handler in reversed(self._at_exit):
            with contextlib.suppress(Exception):
                handler()
        if "jax" in sys.modules:
            sys.modules["jax"].effects_barrier()
        logging.shutdown()
        buffered = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
        for file in (sys.stdout, sys.stderr, *(each for each in gc.get_objects() if type(each) in buffered)):
            with contextlib.suppress(Exception):
                file.flush()

    def _printed(self) -> Iterator[tuple[str, Contents]]:
        for name in STREAMS:
            contents = Contents()
            with open(os.path.join(self._folder, name), errors="backslashreplace") as file:
                contents.lines.append(file.read())
            yield name, contents

    def _files(self) -> dict[str, tuple[int, int, int]]:
        tops = [top for top in self._job["writable"] if top not in (self._folder, self._job["cache"])]
        # `walk` takes a link to a folder for a folder, until some other process removes what it points to.
        listed = (each for top in tops for each in os.walk(top))
        paths = [os.path.join(folder, name) for folder, folders, files in listed for name in (*folders, *files)]
        found = {}
        for path in (*paths, *filter(os.path.isfile, tops)):
            with contextlib.suppress(OSError):
                if not stat.S_ISDIR((status := os.lstat(path)).st_mode):
                    found[path] = status.st_ino, status.st_size, status.st_ctime_ns
        return found

    def _written(self) -> Iterator[tuple[str, Contents]]:
        before, after = self._files_before, self._files()
        for path in sorted(path for path in {*before, *after} if before.get(path) != after.get(path)):
            contents = Contents()
            if os.path.islink(path):
                contents.lines.append(f"<a link to {os.readlink(path)}>")
            elif os.path.isfile(path):
                with open(path, "rb") as file:
                    contents.add_file(file.read())
            else:
                contents.lines.append("<removed>")
            is_mirrored = path.startswith(self._job["root"])
            yield f"the file {os.path.relpath(path, self._job['cwd']) if is_mirrored else path}", contents

    def _values(self, main: dict[str, Any]) -> Iterator[tuple[str, Contents]]:
        modules = {
            f"{name}.": vars(module)
            for name, module in list(sys.modules.items())
            if name != "__main__" and is_users(getattr(module, "__dict__", {}).get("__file__") or "<")
        }
        frames = {f"{code.co_name}.": f.f_locals for code, f in self._frames.items() if code.co_name != "<module>"}
        for scope, variables in {"": main, **modules, **frames}.items():
            for name, value in list(variables.items()):
                contents = Contents()
                try:
                    if name.startswith("__") or is_code(value):
                        continue
                    contents.add_value(value)
                except Exception as error:  # such as a tracer that got out
                    contents.lines.append(f"<{type(error).__name__}>")
                # A function that has returned cannot miss an array that was donated.
                if scope not in frames or DELETED not in contents.lines:
                    yield f"`{scope}{name}`", contents

    def _store(self, contents: Contents) -> str:
        import numpy as np

        text = "\n".join(contents.lines).encode(errors="backslashreplace")
        digest = hashlib.sha256(text)
        for array in contents.arrays:
            digest.update(np.ascontiguousarray(array).reshape(-1).view("uint8"))
        if not os.path.exists(path := os.path.join(self._folder, f"{digest.hexdigest()}.npz")):
            np.savez(
                unfinished := os.path.join(self._folder, "new.npz"), np.frombuffer(text, "uint8"), *contents.arrays
            )
            os.rename(unfinished, path)
        return digest.hexdigest()


def _silence_jax() -> None:
    """What jax and XLA log about their compiles is not the program's output, and is what a patch is meant to change."""
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    is_enabled = logging.Logger.isEnabledFor

    def unless_jax(self: logging.Logger, level: int) -> bool:
        return self.name.partition(".")[0] != "jax" and is_enabled(self, level)

    logging.Logger.isEnabledFor = unless_jax  # type: ignore[method-assign]
