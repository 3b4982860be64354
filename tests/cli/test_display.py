import io
import time

from rich.console import Console

from reducer.cli.display import Display, showing_progress


def test_a_terminal_shows_the_time_left_the_cause_and_a_candidate_that_fits():
    console = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=80, height=12)
    display = Display(console)
    display.following("a large [bold]constant, at model.py:7", time.monotonic() + 3630)

    def shown(source):
        display.improved(source, "1.5 s")
        with console.capture() as screen:
            console.print(display)
        return screen.get()

    assert "at most 60:" in (long := shown("x = 1\n" * 7)) and "[bold]constant, at model.py:7" in long
    assert "7 lines" in long and "x = 1" not in long
    assert shown("x = 1\n" * 6).count("x = 1") == 6


def test_the_last_plain_line_tells_of_the_last_candidate(capsys):
    with showing_progress(live=False) as display:
        display.stage("reducing")
        display.improved("x = 1\n" * 3, "")
        display.improved("x = 1\n" * 831, "")
    assert "| 831 lines" in capsys.readouterr().err.splitlines()[-1]
