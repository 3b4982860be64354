"""Progress, on stderr: a live line on a terminal, plain lines elsewhere."""

import contextlib
import time
from collections.abc import Iterator

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from reducer.progress import Progress

PLAIN_LINE_EVERY = 10.0


class Display(Progress):
    def __init__(self, console: Console) -> None:
        self._console, self._started = console, time.monotonic()
        self._stage, self._size, self._trials, self._last_line = "starting", "", 0, 0.0
        self._spinner = Spinner("dots")

    def stage(self, name: str) -> None:
        if name != self._stage:
            self._stage = name
            self._plain_line()

    def note(self, text: str) -> None:
        self._console.print(Text(text), soft_wrap=True)

    def improved(self, lines: int, tokens: int, figure: str) -> None:
        self._size = ", ".join(filter(None, [f"{lines} lines", f"{tokens} tokens", figure]))
        if time.monotonic() - self._last_line > PLAIN_LINE_EVERY:
            self._plain_line()

    def trial(self) -> None:
        self._trials += 1

    def _status(self) -> str:
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        return " | ".join(filter(None, [f"{minutes}:{seconds:02}", self._stage, self._size, f"{self._trials} trials"]))

    def _plain_line(self) -> None:
        if not self._console.is_terminal:
            self._last_line = time.monotonic()
            self.note(self._status())

    def __rich__(self) -> Spinner:
        self._spinner.update(text=Text(self._status()))
        return self._spinner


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
        yield display
