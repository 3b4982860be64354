"""The check that all text passes on its way out. It reads bytes, and knows nothing of how they were made anonymous.

In a repro or its fast twin, only what `allowed.py` knows to be public may stand. The other files are made from the
repro, but the vocabulary of XLA and of jax's messages is open. So there it looks for what the repro gave away, and for
the words of all that the user gave.
"""

import contextlib
import getpass
import os
import re
import socket
import struct
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from reducer.program.api import Api
from reducer.program.vocabulary import is_setting
from reducer.report.allowed import is_public_string, not_allowed
from reducer.report.public_words import Libraries, public_words, words_of
from reducer.trials.requirements import OLD_LIBTPU

SHORTEST_VALUE = 6
# Two letters are too often a piece of a checksum or of a name that XLA made up.
SHORTEST_WORD = 3
PATH = re.compile(r"(?<![\w./<*)\]])(?:~|/[\w.-]+)/[\w.-]+|\b[A-Z]:\\+\w+|\b\w+://[\w.-]+")
STRING = re.compile(r"""(["'])((?:(?!\1)[^\\\n]){6,200})\1""")
CHECKSUM = re.compile(r"\b[0-9a-f]{8}\b")
# The other detectors of detect-secrets look at entropy, which any hash or mangled name has.
NOISY_DETECTORS = ("Base64HighEntropyString", "HexHighEntropyString", "IPPublicDetector")
NO_LIBRARIES = Libraries()
SOURCES = ("repro.py", "fast.py")
A_WORD = "a word of the program"


@dataclass(frozen=True, order=True)
class Leak:
    file: str
    line: int
    """0 for the file's name, or a file that is not text."""
    kind: str
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.kind}: {self.text!r}"

    def as_json(self) -> dict[str, Any]:
        """Without the text, or the name of the variable that holds it."""
        return {"file": self.file, "line": self.line, "kind": re.sub(r"\$.*", "a variable", self.kind)}


@dataclass(frozen=True)
class Private:
    words: frozenset[str]
    phrases: Mapping[str, str]
    """What kind of thing each is. They are looked for anywhere, also inside longer words."""
    names: Mapping[str, str]
    """Looked for as whole words."""
    libraries: Libraries
    is_anonymous: bool
    """The repro should have no name or constant of the user's."""
    sizes: frozenset[int] = frozenset()
    """The whole numbers that may stand in the repro however many digits they have."""
    written: frozenset[str] = frozenset()
    """The words of the user's own sources, as they are spelled there."""

    @classmethod
    def of(
        cls, texts: Iterable[str], deny: Collection[str], libraries: Libraries = NO_LIBRARIES, is_anonymous: bool = True
    ) -> "Private":
        texts, public = list(texts), public_words()
        words = {word for text in texts for word in words_of(text) if len(word) >= SHORTEST_WORD or not word.isascii()}
        # Tickets, keys and addresses are told by their digits, which no word shows.
        strings = {found[2] for text in texts for found in STRING.finditer(text)}
        phrases = {
            text.lower(): "a string of the program"
            for text in strings - libraries.versions
            if re.search(r"\d{4}|\d\.\d+\.\d", text) and re.search(r"[^\d.]|\..*\.", text) and "xla_" not in text
        }
        for name, value in os.environ.items():
            telling = set(words_of(value)) - public or len(re.findall(r"\d", value)) > 7
            if len(value) >= SHORTEST_VALUE and telling and value not in libraries.versions:
                phrases[value.lower()] = f"the value of ${name}"
        phrases |= {str(folder).lower(): "a path" for folder in (Path.cwd(), Path.home()) if len(folder.parts) > 2}
        phrases |= {word.lower(): "a denied word" for word in deny if word}
        names = {socket.gethostname().partition(".")[0].lower(): "the host's name"}
        with contextlib.suppress(OSError, KeyError):
            names[getpass.getuser().lower()] = "the user's name"
        names = {name: kind for name, kind in names.items() if len(name) > 2 and name not in public}
        return cls(frozenset(words - public), phrases, names, libraries, is_anonymous)

    def with_variables(self, variables: Iterable[tuple[str, str]]) -> "Private":
        """Those of a side. All but JAX's own settings are private, whatever words they are made of."""
        api = Api(tuple(self.libraries.folders(["jax"]).values()))
        named = {
            text: "a variable of a side"
            for name, value in variables
            for text in (name, value)
            if not _is_jaxs_variable(name, api) and (text is name or len(value) > 2)
        }
        return self.with_names(named)

    def with_names(self, kinds: Mapping[str, str]) -> "Private":
        """They are private whatever words they are made of."""
        return replace(self, names={**self.names, **{name.lower(): kind for name, kind in kinds.items()}})

    def in_line(self, line: str) -> Iterator[tuple[str, str]]:
        lower = line.lower()
        yield from ((A_WORD, word) for word in self.words.intersection(words_of(CHECKSUM.sub("", line))))
        yield from ((kind, phrase) for phrase, kind in self.phrases.items() if phrase in lower)
        yield from (
            (kind, name)
            for name, kind in self.names.items()
            if re.search(rf"(?<![a-z]){re.escape(name)}(?![a-z])", lower)
        )
        yield from (("a path", path) for path in PATH.findall(line.replace(OLD_LIBTPU[-1], "")))


def _is_jaxs_variable(name: str, api: Api) -> bool:
    return is_setting(name) or name.startswith(("JAX_", "XLA_")) and is_public_string(name, api)


def find(files: Mapping[str, bytes], private: Private, data_files: Collection[str] = ()) -> list[Leak]:
    """The first place of each leak in each file."""
    found: dict[tuple[str, str], Leak] = {}
    mentioned = set[str]()
    in_source = {name: _not_public(files[name].decode(errors="replace"), private) for name in SOURCES if name in files}
    # The report quotes the repro, its messages and its modules.
    given_away = {what: kind for leaks in in_source.values() for _, kind, what in leaks if len(what) >= SHORTEST_WORD}
    elsewhere = private.with_names(given_away)
    for name, data in files.items():
        if name in data_files:
            found[name, ""] = Leak(name, 0, "your data", "kept by --keep-data")
            continue
        text = "" if name.endswith(".png") else data.decode(errors="replace")
        lines = (
            [(0, chunk) for chunk in _png_texts(data)]
            if name.endswith(".png")
            else list(enumerate(text.split("\n"), 1))
        )
        sought = private if name in SOURCES else elsewhere
        seen = [(number, *leak) for number, line in [(0, name), *lines] for leak in sought.in_line(line)]
        for number, kind, what in [*in_source.get(name, ()), *sorted([*seen, *_credentials(lines)])]:
            found.setdefault((name, what.lower()), Leak(name, number, kind, what))
        mentioned.update(re.findall(r"\w+", text))
    suspects = {leak.text for leak in found.values() if leak.kind == A_WORD}
    cleared = private.libraries.among(suspects, mentioned)
    return sorted(leak for leak in found.values() if leak.kind != A_WORD or leak.text not in cleared)


def _not_public(source: str, private: Private) -> list[tuple[int, str, str]]:
    """Wherever it came from: the source, a config, a variable or the data."""
    if not private.is_anonymous:
        return []
    packages = private.libraries.folders(set(re.findall(r"\w+", source)))
    return sorted(not_allowed(source, packages, private.sizes, private.written))


def _png_texts(data: bytes) -> Iterator[str]:
    """All chunks but the pixels. What those show is also in `result.json`, which is checked as text."""
    position = 8
    while position + 8 <= len(data):
        length, kind = struct.unpack(">I4s", data[position : position + 8])
        body, position = data[position + 8 : position + 8 + length], position + length + 12
        if kind == b"zTXt":
            body = zlib.decompress(body[body.index(0) + 2 :])
        if kind != b"IDAT":
            yield body.decode("latin-1")
    yield data[position:].decode("latin-1")


def _credentials(lines: list[tuple[int, str]]) -> Iterator[tuple[int, str, str]]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class  # slow to import

    # `analyze_string` only matches patterns. The library's scans could also try a secret out, over the network.
    kinds: Mapping[str, Any] = get_mapping_from_secret_type_to_class()
    detectors = [kind() for kind in kinds.values() if kind.__name__ not in NOISY_DETECTORS]
    for number, line in lines:
        # The lines of a module are many, and all alike but for their strings.
        for detector in detectors if '"' in line or "%" not in line else ():
            secrets = detector.analyze_string(line[:2000])
            yield from ((number, f"a credential ({detector.secret_type})", secret) for secret in secrets)
