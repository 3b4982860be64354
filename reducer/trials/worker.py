"""The tool's end of a server in the user's interpreter."""

import contextlib
import json
import logging
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from reducer.trials.environment import BOOT, Side, base_variables

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, side: Side, preload: Sequence[str]) -> None:
        self.preload = preload
        self.scratch = Path(tempfile.mkdtemp(prefix="reduce-")).resolve()
        # Its own session keeps Ctrl-C from it: it ends when its input closes, after it has cleaned up.
        self._process = subprocess.Popen(
            [side.python, BOOT, "serve", str(self.scratch), *preload],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=self.scratch,
            env={**base_variables(), "PYTHONHASHSEED": "0", **side.variables},
            text=True,
            start_new_session=True,
        )
        self.forkable = bool((self._reply() or {}).get("forkable"))
        log.debug("started %s with %s, forkable: %s", side.python, preload, self.forkable)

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
