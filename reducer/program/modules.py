"""A project in one file, with its modules still modules.

Each import of one of them runs the file again, in that module's own globals, and only that module's block is entered.
So names, import order, registries and `__file__` mean what they did, and the passes see one text.
Files that are imported under one name in turn, as `conftest.py` files are, are `NAME`, `NAME__again1` and so on.
"""

import ast
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

MAIN = "__main__"
LOADER = """\
def _serve_modules(files, code):
    import importlib.util
    import os
    import sys
    served = set()
    class Finder:
        def find_spec(self, name, path, target=None):
            if name in files:
                key = next((k for k in files if k.partition('__again')[0] == name and k not in served), name)
                served.add(key)
                file = os.path.normpath(os.path.join(code.co_filename, '..', files[key]))
                spec = importlib.util.spec_from_file_location(name, file)
                spec.loader.get_code = lambda name: code
                spec.loader_state = key
                return spec
    sys.meta_path.insert(0, Finder())
_this_module = __spec__.loader_state if __spec__ else '__main__'
__spec__ or _serve_modules(FILES, __import__('sys')._getframe().f_code)
"""
LOADER_TEXT = re.compile(
    r"^def _serve_modules\(files, code\):\n(?:.*\n)*?__spec__ or _serve_modules\((\{.*\}), .*\n", re.MULTILINE
)
BLOCK = re.compile(r"^(if _this_module == '(.*)':\n)(?:    .*\n)*", re.MULTILINE)


class Block(NamedTuple):
    name: str
    start: int
    body: int
    end: int


def loader(files: Mapping[str, str]) -> str:
    """`files` has each module's path, from the program's folder."""
    return LOADER.replace("FILES", repr(dict(files)))


def header(name: str) -> str:
    return f"if _this_module == {name!r}:"


def files_of(source: str) -> dict[str, str]:
    """Empty for a program that is one module."""
    found = LOADER_TEXT.search(source)
    return ast.literal_eval(found[1]) if found else {}


def blocks(source: str) -> list[Block]:
    return [Block(found[2], found.start(), found.end(1), found.end()) for found in BLOCK.finditer(source)]


def scaffolding(source: str) -> Iterator[tuple[int, int]]:
    """The spans that keep the modules apart. Only joining may take them away."""
    if found := LOADER_TEXT.search(source):
        yield found.span()
        yield from ((block.start, block.body) for block in blocks(source))


def with_parents(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[: n + 1]) for n in range(len(parts))]
