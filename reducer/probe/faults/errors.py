"""Which exception a program ended with, and from where. For a fatal signal, it leaves word of what it was doing."""

from __future__ import annotations

import contextlib
import functools
import json
import re
import sys
import traceback
from collections.abc import Callable
from typing import Any

import jax

from ..ownership import is_users
from ..recorder import Record, Recorder
from .watcher import Watcher, culprit, entries_of, is_raised_by_the_program

PROBE = __package__.rpartition(".")[0]
LONGEST_MESSAGE = 4000
# The functions through which the probe sees each phase. An exception that passed one came from that phase.
HOOKS = {"on_lower": "lowering", "on_compile": "compiling", "on_execute": "running"}


class Errors(Watcher):
    def __init__(self, recorder: Recorder, job: dict[str, Any], about_the_run: Callable[[], dict[str, Any]]) -> None:
        super().__init__(recorder, job)
        jax.config.update("jax_traceback_filtering", "off")
        self._about_the_run = about_the_run
        self._known: dict[str, Any] = {}
        self._latest: tuple[str, Record] | None = None
        self._error: BaseException | None = None
        self._only_in_derivative: BaseException | None = None
        if not job["lift"]:  # which has wrappers of its own
            for name in ("grad", "value_and_grad", "jacrev", "jacfwd", "hessian"):
                setattr(jax, name, self._checking(getattr(jax, name), is_scalar="grad" in name))

    def _checking(self, differentiate: Any, is_scalar: bool) -> Any:
        """When a derivative raises, tries the function by itself, while its tracers are still alive."""

        @functools.wraps(differentiate)
        def checking(fun: Any, *given: Any, **options: Any) -> Any:
            @functools.wraps(derivative := differentiate(fun, *given, **options))
            def call(*args: Any, **kwargs: Any) -> Any:
                try:
                    return derivative(*args, **kwargs)
                except Exception as error:
                    with self.recorder.unseen(), contextlib.suppress(Exception):
                        result = jax.eval_shape(lambda: fun(*args, **kwargs))
                        result = result[0] if options.get("has_aux") else result
                        if not is_scalar or _is_a_loss(result):
                            self._only_in_derivative = error
                    raise

            return call

        return checking

    def before(self, phase: str, record: Record) -> None:
        if self._latest and self._latest[0] == phase and self._latest[1] is record:
            return
        self._latest = phase, record
        with self.recorder.clock.paused(), open(self.job["last_words_file"], "w") as file:
            if not record.runs:  # listing modules and files would slow an eager loop many times over
                self._known = self._about_the_run()
            json.dump({**self._known, "fault": {"phase": phase, "culprit": self.here(record.name)}}, file)

    def explains(self, error: BaseException) -> bool:
        if isinstance(error, SystemExit):
            # pytest catches a test's exception, and leaves it where a debugger would look.
            error = getattr(sys, "last_value", error)
        if isinstance(error, SystemExit) and not is_raised_by_the_program(error):
            return False  # as when argparse refuses the arguments
        self._error = _unwrapped(error)
        return True

    def report(self) -> dict[str, Any]:
        if (error := self._error) is None:
            return {}
        entries = entries_of(error)
        outside = [entry for entry in entries if not _module(entry).startswith(PROBE)]
        own = [(e.tb_frame.f_code, e.tb_lineno, e.tb_lasti) for e in outside if is_users(e.tb_frame.f_code.co_filename)]
        phases = [HOOKS[name] for entry in entries if (name := entry.tb_frame.f_code.co_name) in HOOKS]
        name = self._latest[1].name if phases and self._latest else _kind(error)
        raiser = outside[-1].tb_frame.f_code if outside else None
        is_own = raiser is None or is_users(raiser.co_filename)
        if self.recorder.capture:
            self.recorder.capture.keep_failure(error, [entry.tb_frame for entry in outside])
        where = "" if is_own or not raiser else f"{_module(outside[-1])}.{raiser.co_name}"
        fault = {
            "what": _kind(error),
            "where": where,
            "is_a_check": is_raised_by_the_program(error) or _is_a_librarys_check(error, where),
            "message": _message(error),
            "names": sorted({code.co_name for code, _, _ in own}),
            "phase": phases[-1] if phases else "",
            "only_in_derivative": error is self._only_in_derivative,
            "culprit": culprit(name, own),
        }
        return {"fault": fault}


def _is_a_loss(result: Any) -> bool:
    return result.shape == () and jax.dtypes.issubdtype(result.dtype, jax.numpy.floating)


def _kind(error: BaseException) -> str:
    """A class of the program's goes by its base, so that it can be renamed."""
    files = ((cls, getattr(sys.modules.get(cls.__module__), "__file__", None)) for cls in type(error).__mro__)
    return next(cls.__name__ for cls, file in files if not is_users(file or "<"))


def _unwrapped(error: BaseException) -> BaseException:
    """If the program caught a failure and raised its own in answer, that failure."""
    while is_raised_by_the_program(error) and (cause := error.__cause__ or error.__context__):
        error = cause
    return error


def _is_a_librarys_check(error: BaseException, where: str) -> bool:
    """One that the program asked for: with `np.testing`, chex, unittest, `pytest.fail` or `checkify.check`."""
    if isinstance(error, AssertionError):
        return bool(re.search("test|assert", where))
    return where.startswith("_pytest.outcomes") or "(`check` failed)" in _message(error)


def _module(entry: Any) -> str:
    return entry.tb_frame.f_globals.get("__name__") or ""


def _message(error: BaseException) -> str:
    text = "".join(traceback.format_exception_only(error)).partition(": ")[2]
    return text[:LONGEST_MESSAGE].encode(errors="backslashreplace").decode()
