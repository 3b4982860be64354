"""The releases that a tree's requirements and lock files pin, where they differ between two trees."""

import re
from collections.abc import Collection
from pathlib import Path

from packaging.utils import canonicalize_name

from reducer.history import hunks
from reducer.history.repository import File, Repository

PINNING_FILE = re.compile(
    r"(?:requirements/)?[\w.-]*(?:requirements|constraints)[\w.-]*\.(?:txt|in)|requirements/[\w.-]+\.(?:txt|in)"
    r"|pyproject\.toml|setup\.(?:cfg|py)|environment\.ya?ml|(?:uv|poetry|pdm)\.lock|pylock\.toml"
)
RELEASE = r"(\d+(?:\.\d+)*(?:(?:a|b|rc|\.post|\.dev)\d+)*)(?![\w.+*])"
REQUIREMENT = re.compile(rf"([A-Za-z][\w.-]*)(?:\[[\w, -]*\])? *== *{RELEASE}")
LOCKED = re.compile(rf'^name = "([\w.-]+)"\s+version = "{RELEASE}"', re.MULTILINE)
COMMENT = re.compile(r"(?:^|\s)#.*")


class Pins:
    def __init__(self, repository: Repository, good: str, bad: str, homes: Collection[Path]) -> None:
        """Only files in one of the `homes` or above it count, since others are those of other projects."""
        self._repository = repository
        changed = {path for change in hunks.changes(repository, good, bad) for path in (change.old_path, change.path)}
        folders = {folder for home in homes for folder in (home, *home.parents)}
        self.files = sorted(path for path in changed if _pins_for(repository.root / path, folders))
        self._good, last = self._by_file(good), self._by_file(bad)
        self._changed = sorted({key for key, _ in self._good.items() ^ last.items()})

    def of(self, tree: str) -> dict[str, str]:
        """By package. Where two files disagree, the one that has changed since the good tree counts."""
        found = self._by_file(tree)
        keys = sorted((key for key in self._changed if key in found), key=lambda k: found[k] != self._good.get(k))
        return {package: found[path, package] for path, package in keys}

    def _by_file(self, tree: str) -> dict[tuple[str, str], str]:
        files = self._repository.files(tree) if self.files else {}
        return {(path, name): release for path in self.files for name, release in self._in(files.get(path)).items()}

    def _in(self, file: File | None) -> dict[str, str]:
        text = self._repository.read(file.id).decode(errors="replace") if file and file.is_regular else ""
        pins = [*REQUIREMENT.findall(COMMENT.sub("", text)), *LOCKED.findall(text)]
        return {canonicalize_name(name): release for name, release in pins}


def _pins_for(path: Path, folders: Collection[Path]) -> bool:
    above = (folder for folder in path.parents[:2] if folder in folders)
    return any(PINNING_FILE.fullmatch(path.relative_to(folder).as_posix()) for folder in above)
