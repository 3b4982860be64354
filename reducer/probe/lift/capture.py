"""Takes the culprit's jaxpr, or those of the timed callables, as the unmodified program comes to them."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax

from .. import refs
from ..recorder import Record, Recorder
from ..values import describe
from . import losses, noting, placement, transformations
from .export import Exporter
from .failing_call import graph_of_the_call
from .graph import Value
from .read import Reader
from .simplify import simplify

VARIABLES = ("XLA_", "JAX_", "LIBTPU_INIT_ARGS")


@dataclass
class Captured:
    jaxpr: Any
    donated: Sequence[bool] = ()
    shardings: Sequence[Any] = ()
    arguments: list[dict[str, Any]] = field(default_factory=list)
    """Described, if it was run."""
    suspect: Any = None
    """An equation that is known to be the culprit."""
    is_compared: bool = False
    """It is all that a callable does, jitted or not."""
    describe: Callable[[Any], dict[str, Any]] = describe
    """What stand-ins for its constants should keep."""
    out_shardings: Sequence[Any] = ()
    has_compiler_options: bool = False


class Capture:
    def __init__(self, recorder: Recorder, job: dict[str, Any]) -> None:
        self._recorder, self._job = recorder, job
        self._defaults = jax.config.values | {"jax_enable_x64": False}
        self.functions: dict[str, Captured] = {}
        """By the name of the timed callable, or under no name."""
        self._failing_call: dict[str, Any] | None = None
        # Outside a trace, recording makes a computation that the program does not have. A fault is found in that too.
        is_sought = bool(recorder.watcher) and not (job["culprit"] or job["calls"])
        transformations.install(lambda: is_sought or recorder.current is not None)
        noting.install()

    def on_lower(
        self, record: Record, jaxpr: Any, donated: Sequence[bool], shardings: tuple[Any, Any], keywords: dict[str, Any]
    ) -> bool:
        """With the shardings of its arguments and results, and jax's keywords. Whether the trial has what it needs."""
        (ins, outs), options = shardings, keywords.get("compiler_options_kvs")
        if aliases := keywords.get("inout_aliases"):  # newer releases have made arrays of the Refs already
            donated = [given or alias is not None for given, alias in zip(donated, aliases, strict=True)]
        record.captured = Captured(jaxpr, donated, ins, out_shardings=outs, has_compiler_options=bool(options))
        return self._offer(record, is_complete=self._job["before_xla"])

    def on_first_run(self, record: Record, arguments: Sequence[Any]) -> bool:
        record.captured.arguments = [describe(refs.array_in(argument)) for argument in arguments]
        return self._offer(record, is_complete=True)

    def _offer(self, record: Record, is_complete: bool) -> bool:
        recorder, job = self._recorder, self._job
        if job["calls"] and not recorder.watcher:
            self.keep(recorder.timed, record.captured)
            return False
        if is_culprit := is_complete and (record.name, record.line) == (job["culprit"], job["culprit_line"]):
            self.keep("", record.captured)
        return is_culprit

    def keep(self, name: str, captured: Captured) -> None:
        """Of several that a callable runs, the largest."""
        known = self.functions.get(name)
        if known is None or len(known.jaxpr.eqns) < len(captured.jaxpr.eqns):
            self.functions[name] = captured

    def keep_failure(self, error: BaseException, frames: Sequence[Any]) -> None:
        """The transformation that raised it, or else the call of jax that did."""
        for kind, jaxpr in transformations.FAILED:
            if kind is type(error):
                self.keep("", Captured(jaxpr))
        self._failing_call = graph_of_the_call(frames)

    def report(self, names: Sequence[str]) -> dict[str, Any]:
        """The graph with transformations and recursions as calls, and then, if that differs, with them written out."""
        graphs = [self._failing_call | {"settings": self._settings()}] if self._failing_call else []
        if not all(name in self.functions for name in names or [""]):
            return {"graphs": graphs, "problem": "it did not get as far as a compiled culprit"}
        functions = [self.functions[name] for name in names or [""]]
        try:
            for keeps_calls in (True, False):
                reader = Reader(self._recorder.is_users, keeps_calls)
                graphs.append(export(functions, reader, functions[0].describe) | {"settings": self._settings()})
                if not reader.kept_a_call:
                    break
        except Exception as error:
            return {"graphs": graphs, "problem": f"its jaxpr could not be read ({type(error).__name__})"}
        return {"graphs": graphs}

    def _settings(self) -> list[str]:
        """Without paths, which are private and no cause of slowness."""
        variables = {
            name: " ".join(word for word in value.split() if os.sep not in word)
            for name, value in os.environ.items()
            if name.startswith(VARIABLES) and name not in self._job["side_variables"] and "_CACHE" not in name
        }
        options = {
            name: value
            for name, value in jax.config.values.items()
            if value != self._defaults.get(name, value) and type(value) in (bool, int, float, str)
            if "_cache" not in name and name.upper() not in os.environ  # the probe's own, and those just above
        }
        return [
            *(f"os.environ[{name!r}] = {value!r}" for name, value in variables.items() if value),
            *(f"jax.config.update({name!r}, {value!r})" for name, value in options.items() if os.sep not in str(value)),
        ]


def export(functions: Sequence[Captured], reader: Reader, data: Callable[[Any], Any] = describe) -> dict[str, Any]:
    """No array's contents are in it: `data` says what a stand-in should keep."""
    exporter, blocks = Exporter(), []
    inputs: dict[Value, dict[str, Any]] = {}
    for function in map(_without_refs, functions):
        block = reader.read_block(function.jaxpr, _arguments(function, reader, inputs))
        block.results = placement.constrained(reader, block.results, function.out_shardings, block.ops)
        simplify(block, {})
        blocks.append(block)
        if function.has_compiler_options:
            reader.lost.add(losses.COMPILER_OPTIONS)
    inputs |= {value: {"data": data(array), "constant": True} for value, array in reader.constants.items()}
    return {
        "functions": list(map(exporter.block, blocks)),
        "inputs": [(exporter.number(value), about) for value, about in inputs.items()],
        "types": exporter.types,
        "mesh": reader.mesh.source,
        "x64": bool(jax.config.jax_enable_x64),
        "unspelled": sorted(exporter.unspelled),
        "lost": sorted(reader.lost | {losses.UNSPELLED} if exporter.unspelled else reader.lost),
        "suspect": functions[0].suspect and reader.place_of(functions[0].suspect),
        "compared": functions[0].is_compared,
    }


def _without_refs(function: Captured) -> Captured:
    """A Ref that it is given becomes a donated argument, and its new value a result. XLA is given the same."""
    if not refs.has_refs(function.jaxpr):
        return function
    pure, before = refs.without_refs(function.jaxpr), function.jaxpr.in_avals
    is_ref = [i >= len(before) or hasattr(before[i], "inner_aval") for i in range(len(pure.in_avals))]
    donated = [ref or given for ref, given in itertools.zip_longest(is_ref, function.donated, fillvalue=False)]
    return replace(function, jaxpr=pure, donated=donated)


def _arguments(function: Captured, reader: Reader, inputs: dict[Value, dict[str, Any]]) -> list[Value]:
    """Adds them to `inputs`, but for those that an earlier function was given too."""
    earlier, values = dict(inputs), []
    for i, value in enumerate(reader.parameters(function.jaxpr)):
        about = {
            "data": function.arguments[i] if i < len(function.arguments) else {},
            "donated": i < len(function.donated) and bool(function.donated[i]),
            "sharding": reader.mesh.sharding(function.shardings[i]) if i < len(function.shardings) else "",
        }
        same = (v for v in earlier if (v.shape, v.dtype, earlier[v]) == (value.shape, value.dtype, about))
        values.append(next(same, value))
        earlier.pop(values[-1], None)
        inputs[values[-1]] = about
    return values
