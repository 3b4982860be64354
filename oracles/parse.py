"""Reads the text after `--oracle`."""

import difflib
import re

from oracles import plugins
from oracles.api import Oracle, OracleError
from oracles.builtin import CallRatio, SideRatio, Threshold, all_of
from oracles.choose import Undecided
from oracles.faults import Fails, MakesNan, Mismatch
from oracles.measurement import FAULTS, METRICS, ON_REQUEST
from oracles.units import parse_quantity

NAMES = (*METRICS, *ON_REQUEST)
SIDES = re.compile(r"b\.(\w+)/a\.(\w+)")
CALLS = re.compile(r"(\w+)\(([\w.]+)\)/(\w+)\(([\w.]+)\)")
MISMATCH = re.compile(r"mismatch(?:\(([\w.]+),([\w.]+)\))?")
FORMS = (
    "'compile_time>30', 'b.run_time/a.run_time>3', 'time(f)/time(g)>5', 'error', 'nan', 'mismatch(f, g)', "
    "or file.py:name for a plugin"
)


def parse(text: str) -> Oracle:
    """What the text leaves open, such as a threshold, is `Undecided` until the first run."""
    name, asks_for_a_message, message = text.partition("~")
    if asks_for_a_message and name.strip() == "error":
        return Fails(message.strip())
    return all_of([_parse_part(part.strip()) for part in re.split(r"\s+and\s+", text.strip())])


def _parse_part(text: str) -> Oracle:
    if ".py:" in text or text in plugins.installed():
        return plugins.load(text)
    if "<" in text or re.search(r"(?<!>)=", text):
        raise OracleError(f"The oracle {text!r} must say what is too slow, with '>': {FORMS}.")
    left, compared, right = text.replace(">=", ">").partition(">")
    left = "".join(left.split())
    if not left and not compared:
        return Undecided()
    if left in ("error", "nan"):
        if compared:
            raise OracleError(f"The oracle {left!r} takes no threshold. Write {FORMS}.")
        return Fails() if left == "error" else MakesNan()
    if found := MISMATCH.fullmatch(left):
        calls = _two_names(found[1], found[2], text) if found[1] else ()
        return Mismatch(calls, parse_quantity(right, "mismatch") if compared else None)
    threshold = (
        parse_quantity(right, _known(left, NAMES) if left.isidentifier() and left != "ratio" else "ratio")
        if compared
        else None
    )
    if left == "ratio":
        return Undecided(threshold=threshold, two_sides=True)
    oracle: Threshold | SideRatio | CallRatio
    if found := SIDES.fullmatch(left):
        oracle = SideRatio(_same(found[1], found[2], METRICS), threshold or 1.0)
    elif found := CALLS.fullmatch(left):
        slow, fast = _two_names(found[2], found[4], text)
        oracle = CallRatio(_same(found[1], found[3], ("time", "compile_time")), threshold or 1.0, slow, fast)
    elif re.fullmatch(r"[\w-]+", left):
        oracle = Threshold(_known(left, NAMES), threshold or 1.0)
    else:
        raise OracleError(f"Cannot read the oracle {text!r}. Write {FORMS}.")
    return oracle if threshold else Undecided(template=oracle)


def _two_names(first: str, second: str, text: str) -> tuple[str, str]:
    first, second = (name.rpartition(".")[2] for name in (first, second))
    if first == second:
        raise OracleError(f"The oracle {text!r} needs two callables with different names.")
    return first, second


def _same(first: str, second: str, allowed: tuple[str, ...]) -> str:
    if _known(first, allowed) != _known(second, allowed):
        raise OracleError(f"A ratio compares one metric with itself, not {first} with {second}.")
    return first


def _known(name: str, allowed: tuple[str, ...]) -> str:
    if name in allowed:
        return name
    nearest = difflib.get_close_matches(name, [*allowed, "ratio", *FAULTS, *plugins.installed()], n=1)
    advice = f"Did you mean {nearest[0]}?" if nearest else f"There are {', '.join(allowed)}."
    raise OracleError(f"There is no metric or plugin called {name!r}. {advice}")
