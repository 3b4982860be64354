"""The tool's end of a server in the user's interpreter."""

import contextlib
import json
import logging
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from reducer.trials.environment import BOOT, base_variables

log = logging.getLogger(__name__)


class Start(NamedTuple):
    """All that a server's trials inherit from it."""

    preload: tuple[str, ...]
    variables: tuple[tuple[str, str], ...]
    writable: tuple[str, ...]
    network: bool


class Worker:
    def __init__(self, python: str, start: Start) -> None:
        self.preload = start.preload
        self.scratch = Path(tempfile.mkdtemp(prefix="reduce-")).resolve()
        fences = json.dumps({"writable": [str(self.scratch), *start.writable], "network": start.network})
        # Its own session keeps Ctrl-C from it: it ends when its input closes, after it has cleaned up.
        self._process = subprocess.Popen(
            [python, BOOT, "serve", str(self.scratch), fences, *start.preload],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=self.scratch,
            env={**base_variables(), "PYTHONHASHSEED": "0", "MPLCONFIGDIR": str(self.scratch), **dict(start.variables)},
            text=True,
            start_new_session=True,
        )
        self.forkable = bool((self._reply() or {}).get("forkable"))
        log.debug("started %s with %s, forkable: %s", python, start.preload, self.forkable)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(self, job: dict[str, Any]) -> dict[str, Any] | None:
        """None if the server is gone."""
        assert self._process.stdin is not None
        try:
            print(json.dumps(job), file=self._process.stdin, flush=True)
        except (OSError, ValueError):
            return None
        return self._reply()

    def _reply(self) -> dict[str, Any] | None:
        assert self._process.stdout is not None
        line = self._process.stdout.readline()
        return json.loads(line) if line else None

    def close(self) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        self._process.wait()
        shutil.rmtree(self.scratch, ignore_errors=True)
