"""What may stand in a repro. Each name, string and number must be neutral, the tool's own, or a public package's.

It reads the finished text with Python's own parser, and knows nothing of how that was made anonymous.
"""

import ast
import builtins
import io
import re
import sys
import tokenize
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from reducer.editing import presenting
from reducer.passes.mentions import FORWARDERS, stores_its_keywords
from reducer.program import modules
from reducer.program.api import ALWAYS_PUBLIC, BUILTIN_MEMBERS, Api
from reducer.program.vocabulary import (
    PLAIN_DIGITS,
    USUAL_ALIASES,
    is_einsum,
    is_jax_string,
    is_letter,
    is_neutral,
    is_plain,
)

A_NAME, A_STRING, A_CONSTANT = (f"a {kind} of the program" for kind in ("name", "string", "constant"))
Finding = tuple[int, str, str]
"""A line, a kind and the text."""
# The fields in which a node defines one name.
DEFINING_FIELDS = ("name", "arg", "rest")
DUNDER = re.compile(r"__\w+__")
NUMBER = re.compile(r"(?<![\w.])\.?\d[\d.]*|(?<=\.)\d+")
ONE_TOKEN = re.compile(r"[\w.+-]+")
# The tool numbers its names, and seldom gets to two digits. A user's may be the code of a product.
NUMBERED = re.compile(r"\w*\d\d")
LONG_CODE = re.compile(r"[a-z]\d{3}")
FORMAT_SPEC = re.compile(r"[ 0]?[<>^]?[+-]?\d{0,3}[,_]?(\.\d\d?)?[a-z%]?")
# Of the lines that keep a project's modules apart, where those could not be joined.
LOADERS_WORDS = frozenset([*re.findall(r"\w+", modules.LOADER), "py", "__init__"])


def not_allowed(
    source: str, packages: Mapping[str, Path], sizes: Collection[int], written: Collection[str]
) -> list[Finding]:
    """`packages` has the folder of each public one by the name that imports it. `sizes` may have any digits.

    `written` are the words of the user's sources, by which one that only looks like the tool's is told.
    """
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return [(1, "text that could not be checked", source.partition("\n")[0])]
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    comments = [(token.start[0], "a comment", token.string) for token in tokens if token.type == tokenize.COMMENT]
    return [*comments, *_Repro(source, tree, packages, sizes, written).findings()]


class _Repro:
    def __init__(
        self,
        source: str,
        tree: ast.Module,
        packages: Mapping[str, Path],
        sizes: Collection[int],
        written: Collection[str],
    ) -> None:
        self._source, self._sizes, self._written, self._nodes = source, sizes, written, list(ast.walk(tree))
        self._names = {getattr(node, field, None) for node in self._nodes for field in ("id", "attr", *DEFINING_FIELDS)}
        self._parent = {child: node for node in self._nodes for child in ast.iter_child_nodes(node)}
        aliases = [node for node in self._nodes if isinstance(node, ast.alias)]
        tops = {self._path(alias)[0] for alias in aliases}
        self._public = {*ALWAYS_PUBLIC, *packages, *sys.stdlib_module_names}
        self._api = Api(tuple(packages.values()), tuple(sorted(tops & sys.stdlib_module_names)))
        self._imported = {alias.asname or alias.name.partition(".")[0] for alias in aliases}
        self._loaders_words = LOADERS_WORDS if "_serve_modules" in source else frozenset()
        read = {node.id for node in self._nodes if isinstance(node, ast.Name)}
        self._reads_any_keyword = any(
            isinstance(node, ast.arguments) and node.kwarg and node.kwarg.arg in read for node in self._nodes
        )

    def findings(self) -> Iterator[Finding]:
        for node in self._nodes:
            line = getattr(node, "lineno", 0)
            if not isinstance(node, ast.Constant):
                yield from ((line, A_NAME, name) for name in self._own_names(node) if not self._is_neutral(name))
            elif isinstance(node.value, str | bytes):
                text = node.value.decode("latin-1") if isinstance(node.value, bytes) else node.value
                if not (self._says_nothing(text, node) or self._is_taken_by_a_library(text, node)):
                    yield line, A_STRING, text
            elif isinstance(node.value, int | float | complex) and not self._is_plain(node.value):
                yield line, A_CONSTANT, ast.get_source_segment(self._source, node) or repr(node.value)

    def _is_plain(self, number: complex) -> bool:
        return is_plain(number) or isinstance(number, int) and number in self._sizes

    def _is_neutral(self, name: str) -> bool:
        if DUNDER.fullmatch(name):
            return name in self._loaders_words or hasattr(builtins, name) or self._api.has_name(name)
        if name in self._written and NUMBERED.fullmatch(name):
            return False
        return is_neutral(name) or name.rstrip("0123456789") in presenting.NAMES or name in self._loaders_words

    def _own_names(self, node: ast.AST) -> list[str]:
        """Those that the node defines, or uses though no public package has them."""
        match node:
            case ast.alias():
                path = self._path(node)
                own = [part for part in path if part != "*" and not (path[0] in self._public and self._has(part))]
                return own if node.asname in (None, path[-1], *USUAL_ALIASES) else [*own, str(node.asname)]
            case ast.Name(name, ast.Load()):
                is_known = name in self._imported or hasattr(builtins, name)
                return [] if is_known or "*" in self._imported and self._has(name) else [name]
            case ast.Attribute(_, name, ast.Load()):
                return [] if self._has(name) else [name]
            case ast.keyword(str(name)):
                return [] if not self._keeps_its_keywords(self._parent[node]) and self._has(name) else [name]
            case ast.Name(name) | ast.Attribute(_, name) | ast.FunctionDef(name):
                return [] if self._may_be_a_librarys(node) and self._has(name) else [name]
            case ast.MatchClass():
                return [name for name in node.kwd_attrs if not self._has(name)]
            case ast.Global(names) | ast.Nonlocal(names):
                return names
        fields = (getattr(node, field, None) for field in DEFINING_FIELDS)
        return [value for value in fields if isinstance(value, str)]

    def _has(self, name: str) -> bool:
        return is_neutral(name) or name in self._public or self._api.has_name(name)

    def _path(self, alias: ast.alias) -> list[str]:
        """A relative one begins with `*`, which no package is called."""
        statement = self._parent[alias]
        package = []
        if isinstance(statement, ast.ImportFrom):
            package = [*(["*"] if statement.level else []), *filter(None, (statement.module or "").split("."))]
        return [*package, *alias.name.split(".")]

    def _may_be_a_librarys(self, definition: ast.AST) -> bool:
        """Whether it sets an attribute of a module, or overrides a method of a library's class."""
        if isinstance(definition, ast.Attribute):
            return self._is_imported(definition)
        owner = self._parent[definition]
        is_method = isinstance(definition, ast.FunctionDef)
        return is_method and isinstance(owner, ast.ClassDef) and any(map(self._is_imported, owner.bases))

    def _is_imported(self, node: ast.AST) -> bool:
        while isinstance(node, ast.Attribute):
            node = node.value
        return isinstance(node, ast.Name) and node.id in self._imported

    def _keeps_its_keywords(self, call: ast.AST) -> bool:
        """As the keys of a dictionary, which may be any words."""
        if not isinstance(call, ast.Call):
            return False
        is_own = not isinstance(call.func, ast.Attribute) and not self._is_imported(call.func)
        is_own = is_own and not hasattr(builtins, _last_name(call.func))
        name = _last_name(call.func)
        may_be_own = is_own or name in FORWARDERS or isinstance(call.func, ast.Attribute) and self._is_neutral(name)
        return stores_its_keywords(name, len(call.args)) or may_be_own and self._reads_any_keyword

    def _says_nothing(self, text: str, node: ast.AST) -> bool:
        if text in presenting.STRINGS or is_jax_string(text) and not _is_a_code(text):
            return True
        if self._is_neutral(text):
            # The tool writes a word into a string only along with a name.
            return is_letter(text) or text in self._names or text in self._loaders_words or text not in self._written
        if isinstance(self._parent.get(self._parent[node]), ast.FormattedValue) and FORMAT_SPEC.fullmatch(text):
            return True
        numbers, words = NUMBER.findall(text), re.findall(r"\w+", NUMBER.sub(" ", text))
        if any(word in self._written and NUMBERED.fullmatch(word) for word in words) or LONG_CODE.search(text):
            return False
        has_few_digits = len(re.sub(r"\D", "", "".join(numbers)).strip("0")) <= PLAIN_DIGITS
        names_a_module = self._loaders_words and re.fullmatch(r"[\w./]+", text)
        return text.isascii() and has_few_digits and all(map(self._is_neutral if names_a_module else is_letter, words))

    def _is_taken_by_a_library(self, text: str, node: ast.AST) -> bool:
        if "einsum" in self._source and "->" in text and is_einsum(text):
            return True
        holder = self._parent[node]
        if isinstance(holder, ast.Dict) and getattr(self._parent[holder], "arg", "") == "compiler_options":
            return True  # XLA refuses one that it does not know
        while isinstance(holder, ast.Tuple | ast.List | ast.IfExp | ast.keyword):
            holder = self._parent[holder]
        if isinstance(holder, ast.Call) and _last_name(holder.func) == "einsum" and is_einsum(text):
            return True
        return self._may_be_read_by_a_library(holder) and is_public_string(text, self._api)

    def _may_be_read_by_a_library(self, holder: ast.AST) -> bool:
        match holder:
            case ast.Call(function):
                is_method = isinstance(function, ast.Attribute) and function.attr not in BUILTIN_MEMBERS
                return is_method or self._is_imported(function)
            case ast.Assign([ast.Subscript(mapping)]):
                return self._is_imported(mapping)
            case ast.Subscript(mapping, _, context):
                return isinstance(context, ast.Load) or self._is_imported(mapping)
        return False


def is_public_string(text: str, api: Api) -> bool:
    """Whether a public package has it as an option. jax spells the names of its variables in lower case."""
    spelled = text.lower() if text.startswith("JAX_") else text
    return bool(ONE_TOKEN.fullmatch(text)) and (api.has_string(spelled) or api.has_string(text))


def _is_a_code(text: str) -> bool:
    """It has the letters of a convolution's layout, but its digits do not number axes from 0, in any usual order."""
    digits = "".join(re.findall(r"\d", text))
    return text.isalnum() and text.isupper() and digits not in ("", "0", "01", "10", "012", "210")


def _last_name(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")
