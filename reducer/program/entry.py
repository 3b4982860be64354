"""What the user pointed at: a script, a notebook, a module or a test, read into Python source."""

import ast
import bisect
import io
import os
import tokenize
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import libcst as cst

from reducer.errors import ReduceError
from reducer.program import notebook, pytest_case

MAX_LINES = 50_000
MAX_BYTES = 4_000_000
MAX_NOTEBOOK_BYTES = 200_000_000
# Of blocks, branches of a chain, brackets and operators together. libcst goes down them by recursion.
MAX_NESTING = 500


@dataclass(frozen=True)
class Entry:
    name: str
    """As the user wrote it."""
    path: Path
    source: str
    """Plain Python, to be run as if it were the file at `path`."""
    args: tuple[str, ...] = ()
    search_path: tuple[Path, ...] = ()
    package: str = ""
    notices: tuple[str, ...] = ()
    written_in: Path | None = None
    """The notebook, or the test's file, that the source was made from."""
    cell_starts: tuple[int, ...] = ()

    @property
    def stem(self) -> str:
        path = self.written_in or self.path
        return path.parent.name if path.stem == "__main__" else path.stem

    @property
    def is_test(self) -> bool:
        return self.written_in is not None and not self.cell_starts

    @property
    def test_folders(self) -> list[Path]:
        """Where pytest may look for the test's modules."""
        return [Path.cwd(), self.path.parent] if self.is_test else []

    @property
    def all_source(self) -> str:
        """With that of the test, and of the `conftest.py` files above it."""
        tests = [self.written_in, *(folder / "conftest.py" for folder in self.path.parents)] if self.is_test else []
        return self.source + "".join(read_source(path) for path in tests if path and path.is_file())

    def place(self, file: str, line: int) -> tuple[str, int]:
        """A line of a file that ran, as the user would look it up."""
        if self.written_in is None or not self.cell_starts or Path(file) != self.path:
            return os.path.relpath(file), line
        cell = max(1, bisect.bisect_right(self.cell_starts, line))
        return f"{os.path.relpath(self.written_in)}:cell {cell}", line - self.cell_starts[cell - 1] + 1


def read_entry(target: str, args: tuple[str, ...] = (), has_pytest: bool = True) -> Entry:
    file, _, test = target.partition("::")
    path = Path(file).absolute()
    if path.is_dir():
        raise ReduceError(f"{file} is a folder. Name the script that you run, or use -m for a package.")
    if not path.is_file():
        raise ReduceError(f"There is no file {file}. Give the path of a script, a notebook or a test, or use -m.")
    path = path.parent.resolve() / path.name
    if path.suffix.lower() == ".ipynb":
        _check_size(path, MAX_NOTEBOOK_BYTES)
        source, notices, starts = notebook.translate_cells(notebook.read_cells(path))
        entry = Entry(target, _beside(path), source, args, (path.parent,), "", notices, path, starts or (1,))
        _check_syntax(entry)
        return entry
    # Python looks for modules beside the file that a link leads to.
    entry = Entry(target, path, read_source(path), args, (path.resolve().parent,))
    if not _parses(entry.source, file):
        source, notices, _ = notebook.translate_cells([entry.source])
        _check_syntax(entry := replace(entry, source=source, notices=notices))
    if not test:
        return entry
    source = pytest_case.driver(path, test, has_pytest)
    return Entry(target, _beside(path), source, args, written_in=path)


def _beside(path: Path) -> Path:
    """Where the script that is made from a file stands. It hides no file of the user's, and no import finds it."""
    script = path.with_name(f"run-{path.stem}.py")
    return _beside(script) if os.path.lexists(script) else script


def module_entry(module: str, path: Path, args: tuple[str, ...]) -> Entry:
    package = module if path.stem == "__main__" else module.rpartition(".")[0]
    _check_syntax(entry := Entry(f"-m {module}", path.resolve(), read_source(path), args, (Path.cwd(),), package))
    return entry


def read_source(path: Path) -> str:
    _check_size(path, MAX_BYTES)
    try:
        data = path.read_bytes()
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        lines = io.TextIOWrapper(io.BytesIO(data), encoding).read().split("\n")
    except OSError as error:
        raise ReduceError(f"Cannot read {path}: {error.strerror}.") from None
    except (SyntaxError, UnicodeError) as error:
        raise ReduceError(f"{path} is not Python source in a known encoding ({error}). Save it as UTF-8.") from None
    check_length(len(lines), path.name)
    # From here on the text is UTF-8, whatever it said.
    return "\n".join("#" if n < 2 and tokenize.cookie_re.match(line) else line for n, line in enumerate(lines)) + "\n"


def check_length(lines: int, name: str) -> None:
    if lines > MAX_LINES:
        raise ReduceError(f"{name} has {lines:,} lines, and the limit is {MAX_LINES:,}. Start from a part of it.")


def _check_size(path: Path, limit: int) -> None:
    if path.stat().st_size > limit:
        raise ReduceError(
            f"{path.name} is larger than the limit of {limit // 10**6} MB. Move its data to a file of its own."
        )


def check_nesting(source: str, name: str) -> bool:
    """Whether this Python can parse it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            level: list[ast.AST] = [ast.parse(source)]
    except (SyntaxError, ValueError):
        return False
    except (RecursionError, MemoryError):
        where = ""
    else:
        for _ in range(MAX_NESTING):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
        if not level:
            return True
        where = next((f" on line {node.lineno}" for node in level if isinstance(node, ast.stmt | ast.expr)), "")
    raise ReduceError(
        f"{name} nests more than {MAX_NESTING} deep{where}, counting each operator of a chain and each `elif`. "
        "Split that statement into several."
    )


def _parses(source: str, name: str) -> bool:
    """libcst is far slower than Python, but knows the syntax of newer releases too."""
    try:
        return check_nesting(source, name) or bool(cst.parse_module(source))
    except (cst.ParserSyntaxError, cst.CSTValidationError):
        return False


def _check_syntax(entry: Entry) -> None:
    if _parses(entry.source, entry.name):
        return
    # Python's own message is the one that users know.
    try:
        ast.parse(entry.source)
    except (SyntaxError, ValueError) as error:
        name, line = entry.place(str(entry.path), getattr(error, "lineno", None) or 1)
        message, text = getattr(error, "msg", error), (getattr(error, "text", None) or "").strip()
        raise ReduceError(
            f"{name} has a syntax error on line {line}: {message}\n    {text}\nFix it and try again."
        ) from None
