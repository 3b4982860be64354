"""The command in a process of its own, as a fork of one that has imported the tool and read what is installed.

That saves up to three seconds of each. A fork of pytest would not do: it has jax, and threads.
"""

import gc
import importlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from reducer.cli.display import Display
from reducer.cli.main import main
from reducer.report import leaks
from reducer.report.public_words import Libraries
from reducer.trials import environment, requirements
from reducer.trials.worker import Worker

WORKFLOWS = ("reducing", "triaging")


class Commands:
    def __init__(self):
        serving = f"import sys; sys.path[:] = {sys.path}; import commands; commands.serve()"
        self._process = subprocess.Popen([sys.executable, "-c", serving], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def run(self, folder, *words, patches=(), variables=None):
        """Each of `patches` is called in the fork with a `MonkeyPatch`, and so must be picklable."""
        with tempfile.TemporaryDirectory() as name:
            outputs = [Path(name, "stdout"), Path(name, "stderr")]
            pickle.dump((folder, words, os.environ | (variables or {}), patches, outputs), self._process.stdin)
            self._process.stdin.flush()
            status = int(self._process.stdout.readline())
            return subprocess.CompletedProcess(words, status, *(path.read_text("utf-8") for path in outputs))

    def close(self):
        self._process.communicate()


def signal_in_stage(patch, stage, number):
    """The command signals itself while the stage's second trial runs, or else as the stage ends.

    The last stage has no trials, and is signalled as it begins.
    """
    enter, read_reply, run = Display.stage, Worker._reply, Worker.run
    has_begun, is_sent, trials = False, False, 0

    def send():
        nonlocal is_sent
        if not is_sent:
            is_sent = True
            os.kill(os.getpid(), number)

    def on_stage(display, name):
        nonlocal has_begun
        if has_begun and name != stage:
            send()
        enter(display, name)
        has_begun = has_begun or name == stage
        if name == stage == "checking for leaks":
            send()

    def on_trial(worker, job):
        nonlocal trials
        trials += has_begun
        return run(worker, job)

    def on_waiting(worker):
        if trials > 1:
            send()
        return read_reply(worker)

    patch.setattr(Display, "stage", on_stage)
    patch.setattr(Worker, "run", on_trial)
    patch.setattr(Worker, "_reply", on_waiting)


def _warm_up():
    for name in WORKFLOWS:
        importlib.import_module(f"reducer.workflows.{name}")
    interpreter = environment.inspect(sys.executable)
    requirements.public_packages(interpreter)
    leaks.find({"repro.py": b"import jax"}, leaks.Private.of([], (), Libraries((interpreter,))))
    gc.freeze()


def _become_the_command(folder, words, variables, patches, outputs):
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    for apply in patches:
        apply(pytest.MonkeyPatch())
    sys.argv = ["reduce", *words]
    main()


def serve():
    _warm_up()
    while sys.stdin.buffer.peek(1):
        request = pickle.load(sys.stdin.buffer)
        if (pid := os.fork()) == 0:
            _become_the_command(*request)
            return
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
