"""Reads the user's git repository, and makes new trees from it without writing to it.

git is given an index and an object store of the tool's own. The user's objects are only an alternate of that store.
"""

import contextlib
import functools
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from reducer.errors import ReduceError

# With any of these, a command on another index could still run the user's scripts, or write to their `.git`.
SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false", "core.sparseCheckout=false")
# They would point git at another repository than the program's, or change the form of a diff.
IGNORED_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_DIFF_OPTS")
SHORT_ID = 10
SUBMODULE = "160000"


class File(NamedTuple):
    mode: str
    id: str

    @property
    def is_regular(self) -> bool:
        """As opposed to a link or a submodule."""
        return self.mode.startswith("100")


@dataclass(frozen=True)
class Commit:
    id: str
    """Empty for the working tree."""
    tree: str
    parents: tuple[str, ...]
    subject: str = ""

    @property
    def name(self) -> str:
        return self.id[:SHORT_ID] or "the working tree"

    @property
    def last_commit(self) -> str:
        """Its id, or for the working tree that of HEAD."""
        return self.id or self.parents[0]


class Repository:
    def __init__(self, inside: Path, private: Path) -> None:
        """`private` is an empty folder for all that git writes."""
        self.private = private
        shell = {name: value for name, value in os.environ.items() if name not in IGNORED_VARIABLES}

        def asked(*words: str) -> Path:
            return inside / os.fsdecode(_git(["rev-parse", *words], inside, shell)).removesuffix("\n")

        try:
            self.root, self._users_index = asked("--show-toplevel"), asked("--git-path", "index")
        except ReduceError as error:
            raise ReduceError(f"{error}\nA git:REF needs git, and a program that is in a repository.") from None
        (private / "objects" / "info").mkdir(parents=True)
        (private / "objects" / "info" / "alternates").write_bytes(os.fsencode(asked("--git-path", "objects")) + b"\n")
        self._variables = shell | {"GIT_OBJECT_DIRECTORY": str(private / "objects")}
        self.read, self.store = functools.cache(self._read), functools.cache(self._store)

    @classmethod
    @contextlib.contextmanager
    def around(cls, inside: Path) -> Iterator["Repository"]:
        with TemporaryDirectory(prefix="reduce-") as private:
            yield cls(inside, Path(private).resolve())

    def git(self, *words: str, stdin: bytes = b"", index: str = "index") -> bytes:
        return _git(words, self.root, self._variables | {"GIT_INDEX_FILE": str(self.private / index)}, stdin)

    def text(self, *words: str) -> str:
        return os.fsdecode(self.git(*words)).removesuffix("\n")

    def fields(self, *words: str) -> list[str]:
        """Of a command with `-z`."""
        return os.fsdecode(self.git(*words)).split("\0")[:-1]

    def commit(self, ref: str) -> Commit:
        try:
            found = self.text("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        except ReduceError:
            raise ReduceError(
                f"There is no commit git:{ref}. Name one of the program's repository; in CI, fetch it first."
            ) from None
        return self._listed("-1", found)[0]

    def commits_after(self, good: Commit, bad: Commit) -> list[Commit]:
        """The line of first parents that leads to `bad`, oldest first, without what `good` has too."""
        if not bad.id:
            return [*self.commits_after(good, self.commit(bad.last_commit)), bad]
        return self._listed("--first-parent", "--reverse", bad.id, f"^{good.id}")

    def _listed(self, *words: str) -> list[Commit]:
        listing = self.git("rev-list", "--format=%H%x00%T%x00%P%x00%s", *words, "--").decode(errors="replace")
        rows = (line.split("\0") for line in listing.split("\n") if "\0" in line)
        return [Commit(id, tree, tuple(parents.split()), subject) for id, tree, parents, subject in rows]

    def untracked(self, *options: str) -> list[str]:
        """A folder that git does not look into ends in a slash."""
        self._copy_users_index()
        return self.fields("ls-files", "-z", "--others", "--exclude-standard", *options)

    def working_tree(self, untracked: list[str]) -> Commit:
        """With all changes to tracked files, staged or not, and these other files. HEAD if that changes nothing."""
        self._copy_users_index()
        self.git("add", "--update")
        self.git("update-index", "--add", "-z", "--stdin", stdin=b"".join(os.fsencode(p) + b"\0" for p in untracked))
        head, tree = self.commit("HEAD"), self.text("write-tree")
        return head if tree == head.tree else Commit("", tree, (head.id,))

    def _copy_users_index(self) -> None:
        # With its time, by which git knows which of its entries to trust.
        shutil.copy2(self._users_index, self.private / "index")

    def files(self, tree: str) -> dict[str, File]:
        rows = (row.split("\t", 1) for row in self.fields("ls-tree", "-r", "-z", tree))
        return {path: File(*entry.split()[::2]) for entry, path in rows}

    def changed(self, tree: str, files: Mapping[str, File | None]) -> str:
        """A new tree with these files in it, and without those that are None."""
        gone = File("0", "0" * len(tree))
        rows = ["{} {}\t{}\0".format(*(file or gone), path) for path, file in files.items()]
        self.git("read-tree", tree)
        self.git("update-index", "-z", "--index-info", stdin=os.fsencode("".join(sorted(rows))))
        return self.text("write-tree")

    def patch(self, old: str, new: str) -> bytes:
        """All that another process needs to make the new tree, whose objects go with this one's private folder."""
        return self.git("diff-tree", "--patch", "--binary", "--ignore-submodules=none", old, new)

    def patched(self, tree: str, patch: bytes) -> str:
        if not patch:
            return tree
        self.git("read-tree", tree)
        self.git("apply", "--cached", "--whitespace=nowarn", stdin=patch)
        return self.text("write-tree")

    def _read(self, id: str) -> bytes:
        return self.git("cat-file", "blob", id)

    def _store(self, content: bytes) -> str:
        return self.git("hash-object", "-w", "--stdin", stdin=content).decode().strip()

    def diff(self, old: str, new: str) -> str:
        """Between two trees, as `git apply` takes it."""
        patch = self.git("diff-tree", "--patch", "--find-renames", "--histogram", old, new)
        return patch.decode(errors="backslashreplace")


def _git(words: Sequence[str], folder: Path, variables: Mapping[str, str], stdin: bytes = b"") -> bytes:
    command = ["git", *(word for setting in SETTINGS for word in ("-c", setting)), *words]
    try:
        done = subprocess.run(command, cwd=folder, env=variables, input=stdin, capture_output=True)
    except OSError as error:
        raise ReduceError(f"Cannot run git: {error}") from None
    if done.returncode:
        raise ReduceError(f"git says: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
