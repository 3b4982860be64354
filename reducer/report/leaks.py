"""The last check before anything is written. It reads bytes, and knows nothing of how they were made anonymous."""

import contextlib
import getpass
import os
import re
import socket
import struct
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reducer.report.public_words import public_words, words_of

SHORTEST_VALUE = 6
PATH = re.compile(r"(?<![\w.:/<])(?:~|/(?:home|Users|root|tmp|var|mnt|data|scratch|opt|srv|private))/[\w.-]+")
STRING = re.compile(r"""(["'])((?:(?!\1)[^\\\n]){6,200})\1""")
# The other detectors of detect-secrets look at entropy, which any hash or mangled name has.
NOISY_DETECTORS = ("Base64HighEntropyString", "HexHighEntropyString", "IPPublicDetector")


@dataclass(frozen=True, order=True)
class Leak:
    file: str
    line: int
    """0 for the file's name, or a file that is not text."""
    kind: str
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.kind}: {self.text!r}"


@dataclass(frozen=True)
class Private:
    words: frozenset[str]
    phrases: Mapping[str, str]
    """What kind of thing each is. They are looked for anywhere, also inside longer words."""
    names: Mapping[str, str]
    """Looked for as whole words."""

    @classmethod
    def of(cls, texts: Iterable[str], deny: Collection[str]) -> "Private":
        texts, public = list(texts), public_words()
        words = {word for text in texts for word in words_of(text)} - public
        # Tickets, keys and addresses are told by their digits, which no word shows.
        strings = {found[2] for text in texts for found in STRING.finditer(text)}
        phrases = {
            text.lower(): "a string of the program"
            for text in strings
            if re.search(r"\d{4}|\d\.\d+\.\d", text) and re.search(r"[^\d.]|\..*\.", text) and "xla_" not in text
        }
        for name, value in os.environ.items():
            telling = set(words_of(value)) - public or len(re.findall(r"\d", value)) > 7
            if len(value) >= SHORTEST_VALUE and telling:
                phrases[value.lower()] = f"the value of ${name}"
        phrases |= {str(folder).lower(): "a path" for folder in (Path.cwd(), Path.home()) if len(folder.parts) > 2}
        phrases |= {word.lower(): "a denied word" for word in deny if word}
        names = {socket.gethostname().partition(".")[0].lower(): "the host's name"}
        with contextlib.suppress(OSError, KeyError):
            names[getpass.getuser().lower()] = "the user's name"
        return cls(
            frozenset(words),
            phrases,
            {name: kind for name, kind in names.items() if len(name) > 2 and name not in public},
        )

    def in_line(self, line: str) -> Iterator[tuple[str, str]]:
        lower = line.lower()
        yield from (("a word of the program", word) for word in self.words.intersection(words_of(line)))
        yield from ((kind, phrase) for phrase, kind in self.phrases.items() if phrase in lower)
        yield from (
            (kind, name)
            for name, kind in self.names.items()
            if re.search(rf"(?<![a-z]){re.escape(name)}(?![a-z])", lower)
        )
        yield from (("a path", path) for path in PATH.findall(line))


def find(files: Mapping[str, bytes], private: Private, data_files: Collection[str] = ()) -> list[Leak]:
    """The first place of each leak in each file."""
    found: dict[tuple[str, str], Leak] = {}
    for name, data in files.items():
        if name in data_files:
            found[name, ""] = Leak(name, 0, "your data", "kept by --keep-data")
            continue
        lines = (
            [(0, name), *((0, text) for text in _png_texts(data))]
            if name.endswith(".png")
            else list(enumerate([name, *data.decode(errors="replace").split("\n")]))
        )
        for number, line in lines:
            for kind, text in private.in_line(line):
                found.setdefault((name, text), Leak(name, number, kind, text))
        for number, kind, text in _credentials(name, lines):
            found.setdefault((name, text), Leak(name, number, kind, text))
    return sorted(found.values())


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


def _credentials(name: str, lines: list[tuple[int, str]]) -> Iterator[tuple[int, str, str]]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class  # slow to import

    # `analyze_string` only matches patterns. The library's scans could also try a secret out, over the network.
    kinds: Mapping[str, Any] = get_mapping_from_secret_type_to_class()
    detectors = [kind() for kind in kinds.values() if kind.__name__ not in NOISY_DETECTORS]
    for number, line in lines:
        if name.endswith((".py", ".md", ".json")) or '"' in line:
            for detector in detectors:
                yield from (
                    (number, f"a credential ({detector.secret_type})", secret)
                    for secret in detector.analyze_string(line[:2000])
                )
