"""The words that a repro and its report are made of, whoever's program it was."""

import builtins
import functools
import importlib.util
import keyword
import re
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

import oracles
import reducer
from reducer.trials.environment import Interpreter
from reducer.trials.requirements import distributions, public_packages

PIECE = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_a-zA-Z]+")
# The letters of an einsum only number the axes.
EINSUM = re.compile(r"""(?:(?<=einsum\()|^)\s*\\?["'](?:[a-z.]{1,8}, ?)*[a-z.]{1,8}->[a-z.]{0,8}(?=\\?["'])""")
# The files in which jax and numpy list their public names.
API_FILES = {
    "jax": (
        "__init__.py",
        "numpy/*.pyi",
        "numpy/linalg.py",
        "numpy/fft.py",
        "lax/*.py",
        "nn/*.py",
        "random.py",
        "sharding.py",
        "tree*.py",
        "scipy/*.py",
    ),
    "numpy": ("__init__.py", "random/__init__.py", "linalg/__init__.py"),
}
LIBRARY_WORDS = (
    "flax linen compact equinox optax diffrax haiku chex orbax jaxopt lineax optimistix numpyro blackjax einops scipy"
)
COMPILER_WORDS = """
    entry computation layout allow spmd propagation parameter parameters fusion fused kind loop calls tuple element
    direction condition region wrapped bitcast backend config known trip count outer dimension dimensions partitions
    replicas replica module attributes func public private tensor dense signed unsigned float cond applies across
    contracting labels feature group window stride lhs rhs dilate reverse precision offset collapsed slice dims start
    vector sorted unique indices inserted scheduled frontend alias induction variable dynamic bound metadata memory
    channel permute collective source target pairs manual replicated devices maximal small call inlineable compare
    multiply subtract divide negate exponential remainder floor shift logical sine cosine clamp select rewriter folding
    simplifier simplification expander assignment insertion normalization elimination verifier canonicalizer algsimp
    parallel task assigner propagate reduction tree wrapper library onednn dead sinking invariant motion
    most recent call last root linux darwin preallocate mem fraction allocator visible nvidia
"""


def words_of(text: str) -> Iterator[str]:
    """`HTTPServer_mask2` has `http`, `server` and `mask`."""
    return (word.lower() for word in PIECE.findall(EINSUM.sub("", text)) if len(word) > 1 or not word.isascii())


@functools.cache
def public_words() -> frozenset[str]:
    """Python's, JAX's, NumPy's and XLA's, and those that this tool itself writes."""
    texts = [
        LIBRARY_WORDS,
        COMPILER_WORDS,
        " ".join([*keyword.kwlist, *dir(builtins), *dir(dict), *dir(list), *sys.stdlib_module_names]),
    ]
    files = [file for package in (oracles, reducer) for file in Path(package.__path__[0]).rglob("*.py")]
    texts += [file.read_text(encoding="utf-8") for file in files]
    for package, patterns in API_FILES.items():
        spec = importlib.util.find_spec(package)  # found, not imported
        for file in (
            (file for pattern in patterns for file in Path(spec.origin).parent.glob(pattern))
            if spec and spec.origin
            else ()
        ):
            texts.append(_code_of(file))
    return frozenset(word for text in texts for word in words_of(text))


def _code_of(file: Path) -> str:
    return re.sub(r'(?s)""".*?"""|#[^\n]*', "", file.read_text(encoding="utf-8", errors="replace"))


@dataclass(frozen=True)
class Libraries:
    """What the sides have installed. Version numbers, and the names in public packages, are no secrets."""

    interpreters: tuple[Interpreter, ...] = ()

    @property
    def versions(self) -> set[str]:
        return {version for found in self.interpreters for version in (found.python, *found.versions.values())}

    def among(self, words: Collection[str], mentioned: Collection[str]) -> set[str]:
        """Those that are in the name or the code of a package that is mentioned."""
        left = set(words)
        for name, folder in self._packages(mentioned) if left else ():
            left -= {*words_of(name), *words_of(folder.name)}
            for file in folder.rglob("*.py") if left else ():
                if left and any(map(file.read_text(encoding="utf-8", errors="replace").lower().__contains__, left)):
                    left -= set(words_of(re.sub(r"""(["']).*?\1""", "", _code_of(file))))
        return set(words) - left

    def folders(self, mentioned: Collection[str]) -> dict[str, Path]:
        """Of the public packages that are mentioned, by the name that imports each."""
        return {folder.name: folder for _, folder in self._packages(mentioned)}

    def _packages(self, mentioned: Collection[str]) -> Iterator[tuple[str, Path]]:
        for interpreter in self.interpreters:
            public, installed = public_packages(interpreter), distributions(tuple(interpreter.paths))
            for module in sorted(interpreter.providers.keys() & mentioned):
                for name in public.intersection(map(canonicalize_name, interpreter.providers[module])):
                    yield name, Path(str(installed[name].locate_file(module)))
