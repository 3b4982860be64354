"""From the user's options to a program, an oracle and sides that trials can run."""

import contextlib
import inspect
import os
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from oracles import Oracle
from oracles.api import OracleError
from oracles.builtin import Script, all_of, parts_of
from oracles.choose import Undecided
from oracles.faults import Mismatch
from oracles.parse import parse
from oracles.plugins import Plugin
from reducer.errors import ReduceError
from reducer.history.checkout import Checkout
from reducer.history.repository import Repository
from reducer.probe.variables import of_devices
from reducer.program.entry import MAX_NESTING, Entry, module_entry, read_entry, read_source
from reducer.progress import Progress
from reducer.targets import compilers, limits
from reducer.targets.parsing import parse_target
from reducer.trials import environment, releases, requirements, scratch, specs
from reducer.trials.environment import Side
from reducer.trials.local import Setup
from reducer.workflows.options import Options
from reducer.workflows.workspace import digest, file_digest

# What libcst's visitors need for each level of a program's nesting.
FRAMES_PER_LEVEL = 20


@dataclass(frozen=True)
class Subject:
    options: Options
    entry: Entry
    oracle: Oracle
    sides: dict[str, Side]
    cwd: Path
    before_checkout: "Subject | None" = None
    export: tuple[Path, Path] | None = None
    """The root of the repository, and the folder that a commit of it was written to."""

    @property
    def has_two_forms(self) -> bool:
        """Its sides differ in their code or their arguments, and so cannot run one and the same candidate."""
        patches = self.options.patches
        return len({(side.git_ref, patches.get(name), side.args) for name, side in self.sides.items()}) > 1

    @property
    def args(self) -> tuple[str, ...]:
        """Those that the program gets on side B."""
        own = self.sides["b"].args
        return self.entry.args if own is None else own

    @property
    def settings(self) -> dict[str, str]:
        """Those of the shell that no side sets: they are written into the program, and go if they do not matter."""
        varied = {name for side in self.sides.values() for name in side.variables}
        shell = environment.shell_settings()
        return {name: value for name, value in shell.items() if name not in varied and name not in of_devices(shell)}

    def setup(self, oracle: Oracle, compile_cache: Path | None = None) -> Setup:
        needs, entry = oracle.needs, self.entry
        shell = {name: value for name, value in environment.shell_settings().items() if name not in self.settings}
        return Setup(
            sides={name: replace(side, variables={**shell, **side.variables}) for name, side in self.sides.items()},
            program=entry.path,
            cwd=self.cwd,
            search_path=entry.search_path,
            package=entry.package,
            args=entry.args,
            settings=self.settings,
            mirror=scratch.plan([entry.path.parent, self.cwd]),
            focus=needs.focus,
            reads=needs.reads,
            await_every_run="run_time" in (needs.focus, *needs.reads),
            repeat_calls=any(
                isinstance(p, Plugin) or getattr(getattr(p, "template", p), "metric", "") == "time"
                for p in parts_of(oracle)
            ),
            custom_metrics={name: _shipped(name, function) for name, function in needs.metrics.items()},
            tolerance=oracle.tolerance if isinstance(oracle, Mismatch) else None,
            test_script=Path(self.options.test).absolute() if self.options.test else None,
            allow_write=tuple(Path(path).resolve() for path in self.options.allow_write),
            allow_network=self.options.allow_network,
            compile_cache=compile_cache,
        )

    @property
    def identity(self) -> dict[str, str]:
        """What a checkpoint is only good for."""
        options = self.options
        plugins = [part.source for part in parts_of(self.oracle) if isinstance(part, Plugin)]
        interpreters = [
            (side, sorted(environment.inspect(side.python).versions.items())) for side in self.sides.values()
        ]
        target = self.sides["b"].target
        described = [(target.topology, target.description)] if target else []
        return {
            "program": digest(self.entry.source, self.entry.args, *options.patches.values()),
            "oracle": digest(options.oracle, plugins, options.test and file_digest(options.test)),
            "environment": digest(interpreters, environment.shell_settings(), *described),
            "command": digest(options.keep_imports, options.grow, options.allow_write, options.allow_network),
        }

    @contextlib.contextmanager
    def checked_out(self, side: str) -> Iterator["Subject"]:
        """The same program as a side has it. That of a commit is in a temporary folder."""
        own, ref = self.before_checkout or self, self.sides[side].git_ref
        if not ref:
            yield own
            return
        with Repository.around(own.entry.path.parent) as repository:
            checkout = Checkout(repository)
            checkout.switch_to(repository.patched(repository.commit(ref).tree, self.options.patches.get(side, b"")))
            yield own.moved_to(checkout.folder, repository.root, ref)

    def moved_to(self, folder: Path, root: Path, ref: str) -> "Subject":
        """The same program in `folder`, which has the files of a commit of the repository at `root`."""

        def moved(path: Path) -> Path:
            return folder / path.relative_to(root) if path.is_relative_to(root) else path

        path = moved(self.entry.path)
        try:
            if self.entry.written_in and self.entry.is_test:
                entry = replace(self.entry, path=path, written_in=moved(self.entry.written_in).resolve(strict=True))
            elif self.options.is_module:
                entry = replace(self.entry, path=path, source=read_source(path))
            else:
                entry = read_entry(str(path.with_name(Path(self.options.program).name)), self.entry.args)
        except (ReduceError, OSError):
            raise ReduceError(
                f"{self.entry.name} is missing or broken in git:{ref}. Name a commit that has it."
            ) from None
        entry = replace(entry, name=self.entry.name, search_path=tuple(map(moved, self.entry.search_path)))
        return replace(
            self,
            entry=entry,
            cwd=moved(self.cwd) if moved(self.cwd).is_dir() else self.cwd,
            before_checkout=self,
            export=(root, folder),
        )


def prepare(options: Options, progress: Progress) -> Subject:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), FRAMES_PER_LEVEL * MAX_NESTING))
    oracle, target = _oracle(options), parse_target(options.target) if options.target else None
    if target:
        limits.check_oracle(oracle)
    python = environment.find_python(options.python) if options.python else environment.default_python()
    entry = _entry(options, python)
    entry = replace(entry, search_path=(*entry.search_path, *_installed_code(python, entry)[0]))
    for path in options.allow_write:
        if not Path(path).exists():
            raise ReduceError(f"--allow-write {path}: there is no such file or folder. Create it first.")
    if oracle.needs.two_sides and not (options.a or options.b):
        raise ReduceError(
            f"The oracle {options.oracle!r} compares two sides. Say how side A differs, as in --a jax==0.4.31."
        )

    def build(base: str, pins: list[str]) -> str:
        imported = releases.imported_packages(entry.all_source, (*entry.search_path, *entry.test_folders))
        like = environment.inspect(base)
        if target:
            compilers.check_support(target, requirements.plan(like, pins, ()).release)
            like = compilers.without_accelerators(like)
        return releases.build(like, pins, imported, progress, options.nightly)

    sides = {"b": specs.parse_side(options.b, python, build)}
    if oracle.needs.two_sides:
        sides["a"] = specs.parse_side(options.a, python, build)
    elif options.a:
        raise ReduceError(
            f"The oracle {options.oracle!r} does not use side A. "
            "Drop --a, or compare the sides, as in --oracle 'ratio>3'."
        )
    sides = {name: replace(side, checkouts=_installed_code(side.python, entry)[1]) for name, side in sides.items()}
    if target:
        sides = {name: compilers.equipped(side, target, progress, options.nightly) for name, side in sides.items()}
    for notice in entry.notices:
        progress.note(notice)
    return Subject(options, entry, oracle, sides, Path.cwd().resolve())


def check_target(options: Options) -> None:
    """For a command that judges by the oracle itself, and so gives `prepare` none."""
    if options.target:
        limits.check_oracle(_oracle(options))


def _installed_code(python: str, entry: Entry) -> tuple[list[Path], tuple[str, ...]]:
    """Of what is installed outside `site-packages`: the folders with the user's modules, and the libraries.

    A checkout is the user's own if the program is in it, or it is in the program's repository.
    """
    interpreter, home = environment.inspect(python), entry.path.parent
    repository = next((folder for folder in (home, *home.parents) if (folder / ".git").exists()), home)
    own = [
        place
        for place, root in interpreter.checkouts.items()
        if root and (home.is_relative_to(root) or Path(root).is_relative_to(repository))
    ]
    folders = [*map(Path, interpreter.editable_paths), *(Path(place).parent for place in own)]
    libraries = [place + os.sep * os.path.isdir(place) for place in interpreter.checkouts if place not in own]
    return list(dict.fromkeys(folders)), tuple(libraries)


def _oracle(options: Options) -> Oracle:
    parts = list(parts_of(parse(options.oracle))) if options.oracle.strip() else []
    if options.test:
        if not Path(options.test).is_file():
            raise ReduceError(f"There is no test script {options.test}. Give its path from the working directory.")
        parts.append(Script(options.test))
    return all_of(parts or [Undecided(two_sides=bool(options.a))])


def _entry(options: Options, python: str) -> Entry:
    if not options.is_module:
        return read_entry(options.program, options.args, "pytest" in environment.inspect(python).versions)
    file = environment.inspect(python, options.program).module_file
    if not file:
        raise ReduceError(
            f"{python} finds no module {options.program} to run. "
            f"Start in the folder where `python -m {options.program}` works."
        )
    return module_entry(options.program, Path(file), options.args)


def _shipped(name: str, function: Any) -> tuple[str, str]:
    try:
        source = textwrap.dedent(inspect.getsource(function))
    except (OSError, TypeError):
        source = ""
    if not source.startswith("def "):
        raise OracleError(
            f"The plugin's metric {name!r} must be a plain `def` in a file, since its source is sent to the trial."
        )
    return function.__name__, source
