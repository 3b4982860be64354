"""`--oracle compile_time>30` without quotes: the shell keeps `>30` for itself, and makes a file called `30`."""

import os
import re
import stat
import sys
from pathlib import Path

import psutil

QUANTITY = re.compile(r"=?\d[\d.]*(e-?\d+)?(us|ms|s|sec|m|min|h|x|[kmgt]i?b)?", re.IGNORECASE)


def recover_threshold(oracle: str) -> tuple[str, str | None]:
    """The oracle as it was typed, and what to tell the user. Output then goes to the terminal, through stderr."""
    file = _file_behind_stdout() if oracle and ">" not in oracle else None
    if file is None or not QUANTITY.fullmatch(file.name):
        return oracle, None
    typed = f"{oracle}>{file.name}"
    file.unlink()
    sys.stdout.flush()
    os.dup2(2, 1)
    return (
        typed,
        f"The shell took '>{file.name}' for a redirection. "
        f"Using --oracle '{typed}', and removing the empty file {file.name}.",
    )


def _file_behind_stdout() -> Path | None:
    status = os.fstat(1)
    if not stat.S_ISREG(status.st_mode) or status.st_size:
        return None
    paths = (Path(file.path) for file in psutil.Process().open_files() if file.fd == 1)
    return next((path for path in paths if path.parent == Path.cwd().resolve()), None)
