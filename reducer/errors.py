class ReduceError(Exception):
    """Bad input, or a program that fails. The message names the cause and the next step."""


class Crash(ReduceError):
    """A fault of the tool, in a worker that it outlived."""
