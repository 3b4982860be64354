"""Finds custom oracles, and keeps their faults apart from the tool's."""

import contextlib
import functools
import importlib.metadata
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from oracles.api import Needs, Oracle, OracleError, Verdict
from oracles.measurement import Sides

ENTRY_POINT_GROUP = "jax_reduce.oracles"


class Plugin(Oracle):
    def __init__(self, name: str, oracle: Oracle, source: str) -> None:
        self.name, self.oracle, self.source, self.needs = name, oracle, source, oracle.needs

    def judge(self, sides: Sides) -> Verdict:
        with _blamed_on(self.name):
            verdict = self.oracle.judge(sides)
        if not isinstance(verdict, Verdict):
            raise OracleError(f"The plugin {self.name} returned {verdict!r}. `judge` must return a Verdict.")
        return verdict

    def slide(self, original: Sides, candidate: Sides) -> str | None:
        with _blamed_on(self.name):
            return self.oracle.slide(original, candidate)

    def __str__(self) -> str:
        return Path(self.name).name


@functools.cache
def installed() -> dict[str, importlib.metadata.EntryPoint]:
    return {entry.name: entry for entry in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)}


def load(name: str) -> Plugin:
    """`name` is an entry point's, or `file.py:name`. It stands for an Oracle class or instance."""
    with _blamed_on(name):
        found = installed()[name].load() if name in installed() else _from_file(*name.rsplit(":", 1))
        oracle = found() if isinstance(found, type) else found
    if not isinstance(oracle, Oracle):
        raise OracleError(f"The plugin {name} is not an oracle. Make it a subclass of oracles.Oracle.")
    if not isinstance(oracle.needs, Needs):
        raise OracleError(f"The plugin {name} has `needs = {oracle.needs!r}`. Make that an oracles.Needs(...).")
    file = getattr(sys.modules.get(type(oracle).__module__), "__file__", None)
    return Plugin(name, oracle, Path(file).read_text(errors="replace") if file else "")


def _from_file(path: str, attribute: str) -> object:
    spec = importlib.util.spec_from_file_location(f"reduce_plugin_{Path(path).stem}", path)
    if not Path(path).is_file() or spec is None or spec.loader is None:
        raise OracleError(f"There is no plugin file {path}. Give its path from the working directory.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Not `exec_module`, which would leave a __pycache__ among the user's files.
    exec(compile(Path(path).read_bytes(), path, "exec"), vars(module))
    if not hasattr(module, attribute):
        defined = [n for n, v in vars(module).items() if isinstance(v, type) and Oracle in v.__mro__[1:]]
        raise OracleError(f"{path} defines no {attribute}. Its oracles: {', '.join(defined) or 'none'}.")
    return getattr(module, attribute)


@contextlib.contextmanager
def _blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except OracleError:
        raise
    except Exception as error:
        raise OracleError(f"The plugin {name} raised an error:\n{traceback.format_exc().rstrip()}") from error
