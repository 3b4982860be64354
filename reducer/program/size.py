"""What "smaller" means. Every accepted edit strictly lowers `Size`, so the search ends."""

import math
import re
import sys
from collections.abc import Collection
from typing import NamedTuple

from reducer.program import modules

TOKEN = re.compile(
    r"""(?P<comment>\#.*)|(?P<string>[rbfRBF]{0,2}(?:"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'))"""
    r"|(?P<number>(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\w*)|\w+|\*\*=?|//=?|<<|>>|->|[-+*/%&|^@<>=!:]=|\S"
)
PLAIN_PACKAGES = frozenset({"jax", "numpy", *sys.stdlib_module_names})
IMPORTED = re.compile(r"^ *(?:from (\w+)\S* import (\w+)|import (\w+)\S*)(?: as (\w+))?", re.MULTILINE)
SYNTHETIC = re.compile(r"\bjnp\.(?:ones|zeros)\((?:n?\d*|\([\dn, ]*\))\)")
# What stands between a repro and running anywhere weighs more than its text.
OUTSIDE_WORLD = re.compile(
    r"\b(?:open|load\w*|read_\w+|genfromtxt|fromfile|parse_args|getenv|environ\.get)\(|\bargv\b|__file__"
)
SYNTHETIC_WEIGHT, OUTSIDE_WEIGHT, CLASS_WEIGHT, LIBRARY_WEIGHT = 3, 25, 10, 15
# The tokens that almost any repro needs.
TINY = 120


class Size(NamedTuple):
    weight: int
    tokens: int
    magnitude: float
    characters: int

    def differs_only_in_length(self, other: "Size") -> bool:
        return self._replace(characters=other.characters) == other


def count_tokens(text: str) -> int:
    """Names, numbers and operators count one each; a string counts by its length."""
    return sum(max(1, len(t[0]) // 4) if t["string"] else not t["comment"] for t in TOKEN.finditer(text))


def count_lines(text: str) -> int:
    return sum(1 for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#"))


def libraries(source: str) -> dict[str, str]:
    """The packages but jax, numpy, the standard library and the program's own, by the names that they go by."""
    imports = (
        (alias or name or module, package or module) for package, name, module, alias in IMPORTED.findall(source)
    )
    own = modules.files_of(source)
    return {name: package for name, package in imports if package not in PLAIN_PACKAGES and package not in own}


def weigh(text: str, library_names: Collection[str]) -> int:
    # A synthetic array depends on nothing, which makes it simpler than its many tokens suggest.
    weight = count_tokens(SYNTHETIC.sub(" x" * SYNTHETIC_WEIGHT, text))
    weight += OUTSIDE_WEIGHT * len(OUTSIDE_WORLD.findall(text)) + CLASS_WEIGHT * len(re.findall(r"\bclass \w", text))
    if library_names:
        weight += LIBRARY_WEIGHT * sum(word in library_names for word in re.findall(r"(?<![\w.])\w+", text))
    return weight


def measure(text: str, library_names: Collection[str]) -> Size:
    numbers = (token["number"] for token in TOKEN.finditer(text) if token["number"])
    magnitude = sum(math.log1p(int(n)) if n.replace("_", "").isdecimal() else len(n) for n in numbers)
    return Size(weigh(text, library_names), count_tokens(text), round(magnitude, 6), len(text))
