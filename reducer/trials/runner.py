"""Every finished trial is kept, so that none is paid for twice, not even after a crash."""

import hashlib
import json
import logging
import sqlite3
import threading
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from oracles.api import OracleError
from reducer import deadline
from reducer.progress import Progress
from reducer.trials.trial import Executor, Job, Stopped, Trial

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, executor: Executor, database: Path | None, progress: Progress) -> None:
        self.executor, self._progress = executor, progress
        self._lock = threading.Lock()
        self._database = sqlite3.connect(database or ":memory:", check_same_thread=False, isolation_level=None)
        self._database.execute("PRAGMA journal_mode=WAL")
        self._database.execute("PRAGMA synchronous=NORMAL")
        self._database.execute("CREATE TABLE IF NOT EXISTS trials (job TEXT PRIMARY KEY, seconds REAL, result BLOB)")

    @property
    def trials(self) -> int:
        with self._lock:
            return self._database.execute("SELECT count(*) FROM trials").fetchone()[0]

    def run(self, job: Job, executor: Executor | None = None) -> Trial:
        """Raises `OutOfTime` if the deadline, and not the job's own limit, ends the trial."""
        key = hashlib.sha256(repr(job).encode()).hexdigest()
        with self._lock:
            row = self._database.execute("SELECT result FROM trials WHERE job = ?", (key,)).fetchone()
        known = json.loads(zlib.decompress(row[0])) if row else None
        # That a trial ran out of time says nothing of one that is given longer.
        if known and (not _was_cut_short(known, job) or known.get("time_limit", 0) >= job.time_limit):
            return Trial.from_json(known)
        deadline.check()
        limit = min(job.time_limit, deadline.seconds_left())
        raw: dict[str, Any] = (executor or self.executor).run(replace(job, time_limit=limit)) | {"time_limit": limit}
        if raw.get("stopped") == Stopped.TIME and limit < job.time_limit:
            raise deadline.OutOfTime
        if "metric_error" in raw:
            raise OracleError(f"A plugin failed: {raw['metric_error'].rstrip()}")
        with self._lock:
            packed = zlib.compress(json.dumps(raw).encode(), 1)
            self._database.execute("INSERT OR REPLACE INTO trials VALUES (?, ?, ?)", (key, raw["seconds"], packed))
        log.debug("trial %s on side %s took %.2f s", key[:16], job.side, raw["seconds"])
        self._progress.trial()
        return Trial.from_json(raw)

    def close(self) -> None:
        self.executor.close()
        with self._lock:
            self._database.close()


def _was_cut_short(raw: dict[str, Any], job: Job) -> bool:
    """Its program, or the search of it for one anomaly."""
    is_sought = job.inquiry and job.inquiry.sought
    return raw.get("stopped") == Stopped.TIME or bool(
        is_sought and not raw.get("investigation", {}).get("is_complete", True)
    )
