"""Where the time outside compiling and running goes: the program's line, and the function that it is waiting for."""

from __future__ import annotations

import gc
import sys
import threading
import time
from collections import Counter, defaultdict
from typing import Any

from .recorder import Recorder, columns

# Each look takes the GIL from the program: at the shortest interval, that makes eager code a sixth slower.
SHORTEST_INTERVAL, LONGEST_INTERVAL = 0.005, 0.05
# As a run goes on, the interval grows with it, so that its later half gets about this many looks.
LOOKS = 50
REPORTED = 40
OWN_CODE = ""


class Sampler:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._seconds: dict[tuple[Any, ...], float] = defaultdict(float)
        self._last = self._in_python = 0.0
        self.is_stopped = False

    def start(self) -> None:
        """From a thread. A timer's signal also reaches XLA's threads, and was seen to corrupt their memory."""
        # Else it would look only when the program lets go of the GIL, which favours the lines that do.
        sys.setswitchinterval(min(sys.getswitchinterval(), SHORTEST_INTERVAL / 100))
        threading.Thread(target=self._look, args=(threading.get_ident(),), daemon=True).start()

    def _look(self, thread: int) -> None:
        while not self.is_stopped:
            time.sleep(min(LONGEST_INTERVAL, max(SHORTEST_INTERVAL, self._in_python / LOOKS)))
            # Before Python 3.12, making a frame object may start a collection, in which the other thread frees it.
            collects = gc.isenabled()
            gc.disable()
            try:
                self._sample(sys._current_frames().get(thread))
            finally:
                if collects:
                    gc.enable()

    def _sample(self, frame: Any) -> None:
        # The program soon takes the GIL back, and this thread may get it again only during a run. So its state
        # and its frames are read first: later, most samples of Python's time would be taken for run time.
        recorder, frames = self._recorder, []
        is_busy, now = bool(recorder.busy), recorder.clock.now()
        while frame:
            frames.append(frame)
            frame = frame.f_back
        elapsed, self._last = now - self._last, now
        if recorder.investigation and elapsed > 0:
            recorder.investigation.samples.note(frames, elapsed, is_busy)
        if not is_busy and elapsed > 0:
            self._add(frames, elapsed)

    def _add(self, frames: list[Any], elapsed: float) -> None:
        recorder, own, inside = self._recorder, list[tuple[Any, int, int]](), OWN_CODE
        for frame in frames:
            code, module = frame.f_code, frame.f_globals.get("__name__", "")
            if code.co_filename.startswith("<frozen importlib"):
                return  # a fork has its libraries already, so this would differ from a fresh process
            if recorder.is_users(code.co_filename):
                own.append((code, frame.f_lineno or code.co_firstlineno, frame.f_lasti))
            elif recorder.is_users(frame.f_globals.get("__file__") or "<"):
                inside = inside if own else OWN_CODE  # made for one of the program's classes, as by `dataclass`
            elif not own and (package := module.partition(".")[0]) not in sys.stdlib_module_names:
                inside = OWN_CODE if package == __package__ else f"{package}.{code.co_name}"
            elif own and inside.partition(".")[0] == module.partition(".")[0] not in (OWN_CODE, "jax"):
                # A library that calls the program back is known by its way in, such as `init` or `apply`.
                inside = f"{module.partition('.')[0]}.{code.co_name}"
        if own:
            self._seconds[inside, tuple(reversed(own))] += elapsed
            self._in_python += elapsed

    def report(self, share_kept: float) -> list[dict[str, Any]]:
        return [
            {
                "name": inside,
                "python_time": seconds * share_kept,
                "stack": [(code.co_filename, line) for code, line, _ in stack],
                "columns": [columns(code, instruction) for code, _, instruction in stack],
            }
            for (inside, stack), seconds in Counter(self._seconds.copy()).most_common(REPORTED)
        ]
