"""What the user asked for."""

import contextlib
import errno
import math
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from oracles.api import OracleError
from oracles.units import parse_quantity
from reducer.errors import ReduceError


@dataclass(frozen=True)
class Options:
    program: str
    oracle: str = ""
    args: tuple[str, ...] = ()
    a: tuple[str, ...] = ()
    b: tuple[str, ...] = ()
    python: str = ""
    is_module: bool = False
    test: str = ""
    out: str = ""
    budget: str = ""
    jobs: int = 0
    cluster: str = ""
    allow_write: tuple[str, ...] = ()
    allow_network: bool = False
    keep_imports: tuple[str, ...] = ()
    keep_data: bool = False
    keep_names: bool = False
    grow: bool = True
    deny: tuple[str, ...] = ()
    strict: bool = False
    explain: bool = True
    versions: bool = False
    target: str = ""
    nightly: str = ""
    """An index with nightly builds."""
    patches: Mapping[str, bytes] = field(default_factory=dict)
    """By side, what is applied to the commit that it names."""
    in_one_function: bool = False
    """The ratio between two forms was seen to hold in one function, so the whole program need not meet it."""

    @property
    def budget_seconds(self) -> float | None:
        return parse_quantity(self.budget, "--budget") if self.budget else None

    def countdown(self) -> Callable[[], float]:
        """Gives the seconds that are left of `--budget`, counted from now. Without one, there is no end."""
        end = time.monotonic() + (self.budget_seconds or math.inf)
        return lambda: end - time.monotonic()


def as_tuple(words: str | Sequence[str] | None) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else tuple(words or ())


@contextlib.contextmanager
def clear_errors() -> Iterator[None]:
    """Everything that is the input's or the machine's fault leaves as a `ReduceError`."""
    try:
        yield
    except OracleError as error:
        raise ReduceError(str(error)) from None
    except (OSError, sqlite3.DatabaseError) as error:
        is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "disk is full" in str(error)
        problem = "A disk is full" if is_full else "Cannot read or write a file"
        raise ReduceError(f"{problem}: {error}. Fix that, and the same command will resume.") from None
