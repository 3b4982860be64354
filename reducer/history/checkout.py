"""One private folder that holds a tree at a time, together with what the user has beside their tracked files."""

import contextlib
import os
import shutil
from pathlib import Path

from reducer.history.repository import SUBMODULE, Repository

# An untracked file that is larger is data, which every commit may need, and no change.
LARGEST_CHANGE = 10_000_000
NEVER_SHARED = ("__pycache__", ".reduce")


class Checkout:
    def __init__(self, repository: Repository) -> None:
        self._repository, self.folder = repository, repository.private / "checkout" / repository.root.name
        self.folder.mkdir(parents=True)
        root, untracked = repository.root, repository.untracked()
        environments = tuple(path.removesuffix("pyvenv.cfg") for path in untracked if path.endswith("/pyvenv.cfg"))
        untracked = [path for path in untracked if not path.startswith(environments)]
        data = {path for path in untracked if path.endswith("/") or (root / path).lstat().st_size > LARGEST_CHANGE}
        self.new_files = [path for path in untracked if path not in data]
        """The untracked files that count as changes of the working tree."""
        shared = map(Path, sorted({*repository.untracked("--ignored", "--directory"), *data, *environments}))
        self._shared = [path for path in shared if set(path.parts).isdisjoint(NEVER_SHARED)]
        self._added: list[Path] = []

    def switch_to(self, tree: str) -> None:
        for path in self._added:
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        self._added = []
        _write(self._repository, tree, self.folder)
        self._added += _write_submodules(self._repository, tree, self.folder)
        for path in self._shared:
            self._share(self._repository.root / path, self.folder / path)

    def _share(self, original: Path, place: Path) -> None:
        if os.path.lexists(place) or place.parent.resolve() != place.parent:
            return
        with contextlib.suppress(FileExistsError, NotADirectoryError):  # this tree has a file where its folder is
            place.parent.mkdir(parents=True, exist_ok=True)
            # A generated module must seem to be this tree's own.
            shutil.copy(original, place) if original.suffix == ".py" else place.symlink_to(original)
            self._added.append(place)


def _write(repository: Repository, tree: str, folder: Path) -> None:
    """An index of its own remembers what the folder has, so only the files that differ are written."""
    words = ("read-tree", "--reset", "-u", "--no-recurse-submodules", tree)
    repository.git(f"--work-tree={folder}", *words, index="checkout.index")


def _write_submodules(repository: Repository, tree: str, folder: Path) -> list[Path]:
    """Those that the user has checked out, each at the commit that the tree names. Returns their folders."""
    written = []
    for path, file in repository.files(tree).items():
        if file.mode == SUBMODULE and (repository.root / path / ".git").exists():
            with Repository.around(repository.root / path) as inner:
                (folder / path).mkdir(parents=True, exist_ok=True)
                _write(inner, file.id, folder / path)
                _write_submodules(inner, file.id, folder / path)
            written.append(folder / path)
    return written
