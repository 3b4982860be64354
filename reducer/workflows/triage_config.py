"""Reads `[tool.reduce]`, or a TOML file with the same keys at its top. docs/triage.md lists them."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oracles.parse import parse
from oracles.units import parse_quantity
from reducer.errors import ReduceError
from reducer.workflows.options import Options, as_tuple

FORMAT = 1
DEFAULT_COMPARISON = "ratio>2"
CULPRIT_ID = re.compile("[0-9a-f]{8}")
TEXT, WORDS, FLAG = (str,), (str, list), (bool,)
SHARED_KEYS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("oracle", "python", "target"), TEXT),
    **dict.fromkeys(("a", "b", "deny", "allow-write", "keep-import"), WORDS),
    **dict.fromkeys(("allow-network", "allow-children", "keep-names"), FLAG),
    "budget": (str, int, float),
    "jobs": (int,),
}
TOP_KEYS = SHARED_KEYS | {
    "format": (int,),
    "programs": (list,),
    "out": TEXT,
    "strict": FLAG,
    "baseline": TEXT,
    "known": WORDS,
}
PROGRAM_KEYS = SHARED_KEYS | {"path": TEXT, "module": TEXT, "name": TEXT, "args": (list,), "known": (bool, str, list)}
KINDS = {str: "a string", list: "a list", bool: "true or false", int: "a number", float: "a number"}


@dataclass(frozen=True)
class Entry:
    name: str
    options: Options
    known: bool = False
    """Whatever makes it slow is accepted."""
    known_ids: tuple[str, ...] = ()
    allows_children: bool = False

    @property
    def oracle(self) -> str:
        return self.options.oracle or DEFAULT_COMPARISON


@dataclass(frozen=True)
class Config:
    folder: Path
    """Paths in it are relative to this."""
    programs: list[Entry]
    budget: float
    out: Path
    strict: bool
    baseline: Path | None


def read_config(name: str, overrides: Mapping[str, Any]) -> Config:
    path = Path(name)
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise ReduceError(
            f"There is no {name}. Give a TOML file, or start where pyproject.toml has a [tool.reduce] table."
        ) from None
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise ReduceError(f"{name} is not valid TOML: {error}.") from None
    tools = document["tool"] if isinstance(document.get("tool"), dict) else {}
    table = tools.get("reduce") if "tool" in document or path.name == "pyproject.toml" else document
    if not isinstance(table, dict):
        raise ReduceError(f'{name} has no [tool.reduce] table. Add one with `programs = ["model.py"]`.')
    _check_keys(table, TOP_KEYS, name)
    if table.get("format", FORMAT) > FORMAT:
        raise ReduceError(f"{name} has format {table['format']}, from a newer release of reduce. Upgrade.")
    if not table.get("programs"):
        raise ReduceError(f'{name} names no programs. Add `programs = ["model.py"]`.')
    folder, top = path.resolve().parent, {**table, **overrides}
    for_all = {key: value for key, value in overrides.items() if key in ("a", "python", "target")}
    entries = [
        _entry(raw, top, for_all, f"{name}, program {number}") for number, raw in enumerate(table["programs"], 1)
    ]
    names = [entry.name for entry in entries]
    if twice := next((n for n in names if names.count(n) > 1), None):
        raise ReduceError(f"{name} has two programs called {twice!r}. Give one of them another `name`.")
    return Config(
        folder=folder,
        programs=entries,
        budget=parse_quantity(str(top.get("budget", "30m")), "budget"),
        out=Path(overrides["out"]).absolute() if "out" in overrides else folder / top.get("out", "reduce-triage"),
        strict=top.get("strict", False),
        baseline=folder / top["baseline"] if "baseline" in top else None,
    )


def _entry(raw: Any, top: Mapping[str, Any], overrides: Mapping[str, Any], where: str) -> Entry:
    own = {"path": raw} if isinstance(raw, str) else raw
    if isinstance(own, dict):
        _check_keys(own, PROGRAM_KEYS, where)
    if not isinstance(own, dict) or ("path" in own) == ("module" in own):
        raise ReduceError(f"{where}: give either `path` or `module`.")
    given = {**{key: top[key] for key in SHARED_KEYS if key in top and key != "budget"}, **own, **overrides}
    program = own.get("path") or own.get("module", "")
    options = Options(
        program,
        given.get("oracle", ""),
        tuple(map(str, own.get("args", ()))),
        as_tuple(given.get("a")),
        as_tuple(given.get("b")),
        given.get("python", ""),
        is_module="module" in own,
        budget=str(given.get("budget", "")),
        jobs=given.get("jobs", 0),
        allow_write=as_tuple(given.get("allow-write")),
        allow_network=given.get("allow-network", False),
        keep_imports=as_tuple(given.get("keep-import")),
        keep_names=given.get("keep-names", False),
        deny=(*as_tuple(top.get("deny")), *as_tuple(own.get("deny"))),
        strict=top.get("strict", False),
        target=given.get("target", ""),
    )
    if not options.oracle and not options.a and "baseline" not in top:
        raise ReduceError(f"{where}: say what is slow. Give an `oracle`, or an `a` or `baseline` to compare against.")
    if options.oracle and ".py:" not in options.oracle:
        parse(options.oracle)
    # A text that is no id says why the whole program is accepted.
    known = own.get("known", False)
    has_ids = isinstance(known, list) or isinstance(known, str) and bool(CULPRIT_ID.fullmatch(known))
    known_ids = (*as_tuple(top.get("known")), *(map(str, as_tuple(known)) if has_ids else ()))
    name, allows_children = own.get("name") or program, given.get("allow-children", False)
    return Entry(name, options, bool(known) and not has_ids, known_ids, allows_children)


def _check_keys(table: Mapping[str, Any], allowed: Mapping[str, tuple[type, ...]], where: str) -> None:
    for key, value in table.items():
        if key not in allowed:
            nearest = difflib.get_close_matches(key, allowed, n=1, cutoff=0)[0]
            raise ReduceError(f"{where}: there is no key {key!r}. Did you mean {nearest!r}?")
        only_words = allowed[key] == WORDS and isinstance(value, list)
        if type(value) not in allowed[key] or only_words and not all(isinstance(word, str) for word in value):
            wanted = (
                "a string or a list of strings"
                if allowed[key] == WORDS
                else " or ".join(dict.fromkeys(map(KINDS.__getitem__, allowed[key])))
            )
            raise ReduceError(f"{where}: {key} must be {wanted}.")


def folder_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip(".-") or "program"
