"""Warm servers that outlive the command that started them, since importing jax takes most of a small command's time."""

import os
from collections import defaultdict

from reducer.trials.worker import Worker


class Servers:
    def __init__(self):
        self._idle = defaultdict(list)

    def lend(self, python, start):
        """In place of `Worker`. One with libraries is fenced in for its own command, and so is not shared."""
        if start.preload != ("jax",):
            return Worker(python, start)
        inherited = frozenset(item for item in os.environ.items() if item[0] != "PYTEST_CURRENT_TEST")
        idle = self._idle[python, start.variables, inherited]
        return _Loan(idle.pop() if idle else Worker(python, start), idle.append)

    def close(self):
        for idle in self._idle.values():
            for worker in idle:
                worker.close()


class _Loan:
    def __init__(self, worker, give_back):
        self._worker, self._give_back = worker, give_back
        self._is_running = self._is_closed = False

    def __getattr__(self, name):
        return getattr(self._worker, name)

    def run(self, job):
        self._is_running = True
        reply = None if self._is_closed else self._worker.run(job)
        self._is_running = False
        return reply

    def close(self):
        if self._is_closed:
            return
        self._is_closed = True
        if self._is_running or not self._worker.alive:
            self._worker.close()
        else:
            self._give_back(self._worker)
