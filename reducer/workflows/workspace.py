"""A reduction's private folder under `.reduce/`: its lock, checkpoint, trials and log."""

import contextlib
import fcntl
import hashlib
import json
import logging
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

from reducer.errors import ReduceError
from reducer.program import knob
from reducer.search.trail import State
from reducer.workflows.checkpoint import FORMAT, state_from, state_to

LOG_FORMAT = "%(asctime)s %(processName)s %(message)s"
HASHED_BYTES = 1_000_000
# Goes up when a notebook or a test becomes another script than it did.
TRANSLATION = 1


def private_root() -> Path:
    root = Path(".reduce").absolute()
    root.mkdir(exist_ok=True)
    if not (root / ".gitignore").exists():
        write_atomically(root / ".gitignore", "*\n")
    return root


def log_file(path: Path) -> logging.Handler:
    handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter(LOG_FORMAT))
    return handler


def write_atomically(path: Path, text: str) -> None:
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def file_digest(path: str) -> str:
    """Of the content, so that a fresh checkout resumes; a large file is known by its size and its start."""
    try:
        with open(path, "rb") as file:
            return digest(file.read(HASHED_BYTES), os.path.getsize(path))
    except OSError:
        return "missing"


def _is_sound(database: Path) -> bool:
    try:
        with contextlib.closing(sqlite3.connect(database)) as connection:
            return connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    except sqlite3.DatabaseError:
        return False


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.best, self.database, self.compiles = folder / "best.py", folder / "trials.sqlite", folder / "compiles"
        self.confirmed = folder / "confirmed.py"
        self.state, self.seconds = State(), 0.0
        self._checkpoint = folder / "checkpoint.json"
        self._identity: dict[str, str] = {}
        self._files: dict[str, str] = {}
        self._variables: dict[str, str] = {}

    @classmethod
    @contextlib.contextmanager
    def open(cls, stem: str, *key: object) -> Iterator["Workspace"]:
        folder = private_root() / f"{stem}-{digest(*key)[:8]}"
        folder.mkdir(exist_ok=True)
        with open(folder / "lock", "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ReduceError(
                    "Another run is reducing this program into the same folder. Wait for it, or give another --out."
                ) from None
            handler, logger = log_file(folder / "log.txt"), logging.getLogger("reducer")
            logger.addHandler(handler)
            logger.setLevel(logging.DEBUG)
            logger.propagate = False
            try:
                yield cls(folder)
            finally:
                logger.removeHandler(handler)
                with contextlib.suppress(OSError):
                    handler.close()

    def resume(self, identity: dict[str, str], written_in: Path | None = None) -> str | None:
        """Loads the checkpoint if it is of the same program, oracle and environment. Returns what to tell the user."""
        self._identity, message = identity, None
        with contextlib.suppress(FileNotFoundError):
            try:
                stored = json.loads(self._checkpoint.read_text(encoding="utf-8"))
                if stored["format"] > FORMAT:
                    raise ReduceError(
                        f"{self._checkpoint} is from a newer release of reduce. Upgrade, or delete it to start afresh."
                    )
                # A notebook or a test may be known by a translation that is no longer made.
                is_older = written_in and written_in.stat().st_mtime < self._checkpoint.stat().st_mtime
                if stored.get("translation") != TRANSLATION and is_older:
                    stored["identity"]["program"] = identity["program"]
                changed = [name for name, value in identity.items() if stored["identity"].get(name) != value]
                changed += ["program"] * any(file_digest(path) != value for path, value in stored["files"].items())
                variables = stored.get("variables", {})
                changed += [f"variable {name}" for name, value in variables.items() if digest(os.getenv(name)) != value]
                if not _is_sound(self.database):
                    raise ValueError
                if not changed:
                    self._variables = variables
                    self.state, self.seconds, self._files = (
                        state_from(stored["state"], stored["format"]),
                        stored["seconds"],
                        stored["files"],
                    )
                    return f"Resuming an earlier run from its step {len(self.state.steps)}."
                message = f"The {changed[0]} changed since the unfinished run, so this one starts afresh."
            except (ValueError, KeyError, TypeError, AttributeError):
                message = "The checkpoint or the database of an earlier run is damaged, so this one starts afresh."
        self.discard()
        self.best.unlink(missing_ok=True)  # it is of another program, or of a run that ended
        (self.folder / "log.txt").write_text("")
        self.save(self.state, 0.0)
        return message

    def depends_on(self, paths: Iterable[str], variables: Iterable[str]) -> None:
        self._files = {path: file_digest(path) for path in paths}
        self._variables = {name: digest(os.getenv(name)) for name in variables}
        self.save(self.state, self.seconds)

    def save(self, state: State, seconds: float) -> None:
        stored = {
            "format": FORMAT,
            "translation": TRANSLATION,
            "identity": self._identity,
            "files": self._files,
            "variables": self._variables,
            "seconds": seconds,
            "state": state_to(state),
        }
        write_atomically(self._checkpoint, json.dumps(stored))
        if state.steps:
            program, scale = state.steps[-1].program, state.steps[-1].scale
            at_full_size = knob.turned(program, round(scale.original)) if scale and program.knob else program
            write_atomically(self.best, at_full_size.source)

    def discard(self) -> None:
        """The checkpoint goes first: without it, whatever is left is never read."""
        self._checkpoint.unlink(missing_ok=True)
        self.confirmed.unlink(missing_ok=True)
        for path in self.folder.glob(f"{self.database.name}*"):
            path.unlink()
        shutil.rmtree(self.compiles, ignore_errors=True)
