"""One pytest test as a plain script: its file, then a driver that sets up its fixtures and calls it."""

import difflib
import re
from collections.abc import Callable
from pathlib import Path

from reducer.errors import ReduceError
from reducer.program.canonical import canonicalize
from reducer.program.edit import delete, splice
from reducer.program.program import Tree
from reducer.program.syntax import Node

BUILTIN_FIXTURES = {
    "tmp_path": "import pathlib, tempfile\ntmp_path = pathlib.Path(tempfile.mkdtemp())",
    "monkeypatch": "import pytest\nmonkeypatch = pytest.MonkeyPatch()",
    "benchmark": "benchmark = lambda function, *args, **kwargs: function(*args, **kwargs)",
}


def with_driver(source: str, test: str, path: Path, read: Callable[[Path], str]) -> tuple[str, list[Path]]:
    """The script, and the folders of the conftest.py files that it took in."""
    folders = [folder for folder in reversed(path.parents) if (folder / "conftest.py").exists()]
    folders = [folder for folder in folders if folder.is_relative_to(Path.cwd())]
    joined = "".join([*(read(folder / "conftest.py") for folder in folders), source])
    text = canonicalize(re.sub(r"^from __future__ .*", "", joined, flags=re.MULTILINE))[0]
    tree = Tree(text)
    names, _, case = test.removesuffix("]").partition("[")
    function = _find(tree.module, names.split("::"), path)
    marks = [d for d in tree.find("Decorator") if _applied(d).startswith("pytest.")]
    fixtures = {mark.parent.name: mark for mark in marks if _applied(mark) == "pytest.fixture"}
    driver = _Driver(fixtures, path)
    for name, mark in fixtures.items():
        if "autouse=True" in mark.text:
            driver.provide(name)
    cases = [m["decorator"] for m in marks if m.parent is function and _applied(m) == "pytest.mark.parametrize"]
    future = "from __future__ import annotations\n" * ("__future__ import annotations" in joined)
    return future + splice(text, map(delete, marks)) + driver.calling(function, cases, case), folders


def _applied(decorator: Node) -> str:
    return decorator["decorator"].callee or decorator["decorator"].qualified


def _find(owner: Node, names: list[str], path: Path) -> Node:
    for name in names:
        members = {node.name: node for node in owner.all("body") if node.kind in ("FunctionDef", "ClassDef")}
        if name not in members:
            nearest = difflib.get_close_matches(name, members, n=1, cutoff=0)
            raise ReduceError(f"{path.name} has no test {name}." + (f" Did you mean {nearest[0]}?" if nearest else ""))
        owner = members[name]
    if owner.kind != "FunctionDef":
        raise ReduceError(f"{owner.name} is a class. Name one of its tests: {path.name}::{owner.name}::test_name.")
    return owner


class _Driver:
    def __init__(self, fixtures: dict[str, Node], path: Path) -> None:
        self.fixtures, self.path = fixtures, path
        self.lines: list[str] = []
        self.values: dict[str, str] = {}

    def provide(self, name: str) -> str:
        if name in self.values:
            return self.values[name]
        if name in self.fixtures and "params=" not in self.fixtures[name].text:
            function = self.fixtures[name].parent
            call = self._call(function)
            self.values[name] = f"{name}_value"
            if function.find("Yield"):
                self.lines.append(f"{name}_steps = {call}")  # kept, so that its teardown does not run yet
                call = f"next({name}_steps)"
            self.lines.append(f"{name}_value = {call}")
        elif name in BUILTIN_FIXTURES:
            self.values[name] = name
            self.lines.append(BUILTIN_FIXTURES[name])
        else:
            raise ReduceError(
                f"The fixture {name!r} of {self.path.name} needs pytest itself. "
                "Call the test from a script, and reduce that."
            )
        return self.values[name]

    def calling(self, test: Node, parametrized: list[Node], case: str) -> str:
        loops = []
        for mark in parametrized:
            names = re.findall(r"\w+", mark.positional[0].text)
            self.values.update(zip(names, names, strict=True))
            loops.append(f"for {', '.join(names)} in {mark.positional[1].text}:")
        if case:
            names = [name for mark in reversed(parametrized) for name in re.findall(r"\w+", mark.positional[0].text)]
            loops.append(f"if '-'.join(map(str, [{', '.join(names)}])) == {case!r}:")
        nested = [*loops, self._call(test)]
        return "".join(
            f"{line}\n" for line in [*self.lines, *("    " * depth + line for depth, line in enumerate(nested))]
        )

    def _call(self, function: Node) -> str:
        method = function.parent.kind == "ClassDef"
        parameters = [p for p in function.all("params")[method:] if p.kind == "Param" and not p.get("default")]
        arguments = ", ".join(self.provide(parameter.name) for parameter in parameters)
        if not method:
            return f"{function.name}({arguments})"
        self.lines.append(f"instance = {function.parent.name}()")
        setups = {"setup_method": "None", "setUp": ""}
        for member in function.parent.all("body"):
            if member.kind == "FunctionDef" and member.name in setups:
                self.lines.append(f"instance.{member.name}({setups[member.name] * (len(member.all('params')) > 1)})")
        return f"instance.{function.name}({arguments})"
