"""Progress, on stderr: a live display on a terminal, plain lines elsewhere."""

import contextlib
import time
from collections.abc import Iterator

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.spinner import Spinner
from rich.syntax import Syntax
from rich.text import Text

from reducer.program.size import count_lines, count_tokens
from reducer.progress import Progress

PLAIN_LINE_EVERY = 10.0
# The status and the cause may each wrap once, and the candidate has a blank line above it and the cursor below.
OTHER_LINES = 6


class Display(Progress):
    def __init__(self, console: Console) -> None:
        self._console, self._started = console, time.monotonic()
        self._stage, self._size, self._trials, self._last_line = "starting", "", 0, 0.0
        self._cause, self._end, self._candidate = "", 0.0, Text()
        self._printed_size = ""
        self._spinner = Spinner("dots")

    def stage(self, name: str) -> None:
        if name != self._stage:
            self._stage = name
            self._plain_line()

    def note(self, text: str) -> None:
        self._console.print(Text(text), soft_wrap=True)

    def following(self, cause: str, end: float) -> None:
        self._cause, self._end = cause, end
        if not self._console.is_terminal:
            self.note(f"Following: {cause}.")

    def improved(self, source: str, figure: str) -> None:
        self._size = ", ".join(filter(None, [f"{count_lines(source)} lines", f"{count_tokens(source)} tokens", figure]))
        # Highlighted once, since the display is redrawn while trials are being timed.
        shown = self._console.is_terminal and source.count("\n") + OTHER_LINES <= self._console.height
        self._candidate = Syntax("", "python", theme="ansi_dark").highlight(source) if shown else Text()
        self._candidate.rstrip()
        self._candidate.no_wrap, self._candidate.overflow = True, "ellipsis"
        if time.monotonic() - self._last_line > PLAIN_LINE_EVERY:
            self._plain_line()

    def trial(self) -> None:
        self._trials += 1

    def finish(self) -> None:
        """Plain lines are sparse, and the last must tell of the candidate that was saved."""
        if self._size != self._printed_size:
            self._plain_line()

    def _status(self) -> str:
        now = time.monotonic()
        times = _clock(now - self._started)
        if self._end > now:
            times += f", at most {_clock(self._end - now)} left"
        trials = "1 trial" if self._trials == 1 else f"{self._trials} trials"
        return " | ".join(filter(None, [times, self._stage, self._size, trials]))

    def _plain_line(self) -> None:
        if not self._console.is_terminal:
            self._last_line, self._printed_size = time.monotonic(), self._size
            self.note(self._status())

    def __rich__(self) -> Group:
        self._spinner.update(text=Text(self._status()))
        parts: list[RenderableType] = [self._spinner]
        if self._cause:
            parts.append(Text(f"Following: {self._cause}", "dim"))
        if self._candidate:
            parts.append(Padding(self._candidate, (1, 0, 0, 4)))
        return Group(*parts)


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(int(seconds), 60))


@contextlib.contextmanager
def showing_progress(live: bool = True) -> Iterator[Display]:
    """The live line has a thread, so work that forks does without it."""
    console = Console(stderr=True, force_terminal=None if live else False)
    display = Display(console)
    with (
        Live(display, console=console, transient=True, refresh_per_second=4)
        if console.is_terminal
        else contextlib.nullcontext()
    ):
        try:
            yield display
        finally:
            display.finish()
