"""Work in a process of its own, so that whatever one program does to the tool, the others are still reported."""

import contextlib
import logging
import multiprocessing
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

import multiprocessing_logging

from reducer.errors import Crash, ReduceError
from reducer.probe.processes import die_with_parent
from reducer.workflows.options import clear_errors
from reducer.workflows.workspace import log_file, private_root

log = logging.getLogger(__name__)

# Seconds in which a worker that is told to end may clean up.
CLEANING_UP = 3.0


class Overtime(ReduceError):
    """The work was ended at its deadline."""


@contextlib.contextmanager
def shared_log(with_forks: bool = True) -> Iterator[None]:
    """One file for this process and its workers."""
    logger = logging.getLogger("reducer")
    logger.addHandler(log_file(private_root() / "triage.log"))
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    if with_forks and _can_fork():
        multiprocessing_logging.install_mp_handler(logger)
    try:
        yield
    finally:
        for installed in list(logger.handlers):
            logger.removeHandler(installed)
            installed.close()


def _can_fork() -> bool:
    """multiprocessing-logging needs fork to be the start method, and starts the only other thread."""
    others = [
        thread for thread in threading.enumerate()[1:] if not thread.name.startswith(("mp-handler", "QueueFeeder"))
    ]
    return sys.platform == "linux" and multiprocessing.get_start_method() == "fork" and not others


def in_own_process(work: Callable[[], Any], deadline: float | None = None) -> Any:
    """`work` must be picklable: where a fork is not safe, it goes to a fresh interpreter."""
    forks = _can_fork()
    context: Any = multiprocessing.get_context("fork" if forks else "spawn")
    receiver, sender = context.Pipe(duplex=False)
    worker = context.Process(target=_serve, args=(work, sender, forks))
    worker.start()
    sender.close()
    try:
        if not receiver.poll(None if deadline is None else max(0.0, deadline - time.monotonic())):
            worker.terminate()
            worker.join(CLEANING_UP)
            worker.kill()
            raise Overtime
        value = receiver.recv()
    except EOFError:
        raise Crash("The tool's worker for it ended abruptly.") from None
    except KeyboardInterrupt:
        worker.terminate()
        raise KeyboardInterrupt(
            f"Interrupted. The best so far is kept in {private_root()}, and the same command resumes."
        ) from None
    finally:
        worker.join()
    if isinstance(value, ReduceError):
        raise value
    return value


def _serve(work: Callable[[], Any], sender: Connection, is_fork: bool) -> None:
    die_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes it on, once
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.nullcontext() if is_fork else shared_log(with_forks=False), contextlib.suppress(KeyboardInterrupt):
        try:
            with clear_errors():
                sender.send(work())
        except ReduceError as error:
            sender.send(ReduceError(str(error)))
        except Exception as error:
            log.exception("the tool failed")
            sender.send(Crash(f"reduce itself failed, with {error!r}."))
