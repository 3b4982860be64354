"""What the user pointed at: a script, a notebook, a module or a test, read into Python source."""

import io
import tokenize
from dataclasses import dataclass
from pathlib import Path

import libcst as cst

from reducer.errors import ReduceError
from reducer.program import notebook, pytest_case

MAX_LINES = 50_000
MAX_BYTES = 4_000_000
MAX_NOTEBOOK_BYTES = 200_000_000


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

    @property
    def stem(self) -> str:
        return self.path.parent.name if self.path.stem == "__main__" else self.path.stem


def read_entry(target: str, args: tuple[str, ...] = ()) -> Entry:
    file, _, test = target.partition("::")
    path = Path(file).absolute()
    if path.is_dir():
        raise ReduceError(f"{file} is a folder. Name the script that you run, or use -m for a package.")
    if not path.is_file():
        raise ReduceError(f"There is no file {file}. Give the path of a script, a notebook or a test, or use -m.")
    path = path.parent.resolve() / path.name
    if path.suffix == ".ipynb":
        _check_size(path, MAX_NOTEBOOK_BYTES)
        source, notices = notebook.translate_cells(notebook.read_cells(path))
        _check_syntax(source, f"{file} (its cells joined)")
        return Entry(target, path.with_suffix(".py"), source, args, (path.parent,), notices=notices)
    source, notices = read_source(path), ()
    if not _parses(source):
        source, notices = notebook.translate_cells([source])
        _check_syntax(source, file)
    if not test:
        return Entry(target, path, source, args, (path.parent,), notices=notices)
    root, package = package_of(path)
    source, conftest_folders = pytest_case.with_driver(source, test, path, read_source)
    return Entry(target, path, source, args, (root, *conftest_folders, Path.cwd()), package, notices)


def module_entry(module: str, path: Path, args: tuple[str, ...]) -> Entry:
    source = read_source(path)
    _check_syntax(source, str(path))
    package = module if path.stem == "__main__" else module.rpartition(".")[0]
    return Entry(f"-m {module}", path.resolve(), source, args, (Path.cwd(),), package)


def package_of(path: Path) -> tuple[Path, str]:
    """The folder above a file's top package, and the name of its package."""
    folder, names = path.parent, list[str]()
    while (folder / "__init__.py").exists():
        folder, names = folder.parent, [folder.name, *names]
    return folder, ".".join(names)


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


def _parses(source: str) -> bool:
    try:
        cst.parse_module(source)
    except (cst.ParserSyntaxError, cst.CSTValidationError):
        return False
    return True


def _check_syntax(source: str, name: str) -> None:
    if _parses(source):
        return
    # Python's own message is the one that users know.
    try:
        compile(source, name, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        line, text = getattr(error, "lineno", None) or 1, (getattr(error, "text", None) or "").strip()
        message = getattr(error, "msg", error)
        raise ReduceError(
            f"{name} has a syntax error on line {line}: {message}\n    {text}\nFix it and try again."
        ) from None
    raise ReduceError(f"libcst cannot parse {name}. Format it with ruff or black and try again.")
