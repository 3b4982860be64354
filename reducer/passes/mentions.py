"""Every place where a word of the user's stands: as a name, an attribute, a keyword, a module or in a string."""

import ast
import keyword
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from reducer.program import modules
from reducer.program.api import Api, is_common_member
from reducer.program.edit import Change
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.program.slices import SETTINGS
from reducer.program.syntax import Node
from reducer.program.values import Value
from reducer.program.vocabulary import NAMESPACES, USUAL_ALIASES, is_einsum, is_jax_string

IMPORTS = ("Import", "ImportFrom")
IDENTIFIER = re.compile(r"[^\W\d]\w*")
# In the source of a string: an escape such as `\n`, or as group 1 a number of several digits or a word.
WORD_IN_STRING = re.compile(
    r"\\[^xuUN0-7]|(\d[\d.]*\d|(?:\\[xuUN0-7]|[^\W\d]|[^\0-\x7f])(?:\\[xuUN0-7]|\w|[^\0-\x7f])*)"
)
# They pass their keywords on, to what may be the program's.
FORWARDERS = ("partial", "Partial", "replace")
# Their keywords are any words that the user likes.
TAKE_ANY_KEYWORD = ("format", "savez", "savez_compressed")
# Functions and keywords of JAX's whose string is any that the user likes.
TAKE_ANY_TEXT = ("named_scope", "checkpoint_name", "print", "Mesh", "make_mesh", "PartitionSpec", "axis_name", "name")


class Mention(NamedTuple):
    word: str
    node: Node
    start: int
    end: int
    template: str = "{}"
    """What stands there afterwards, given the new name."""
    is_partial: bool = False
    """It is one word of a longer string."""

    @property
    def in_string(self) -> bool:
        return "String" in self.node.kind

    def renamed(self, new: str) -> Change:
        return Change(self.start, self.end, self.template.format(new))


def mentions(program: Program, evidence: Evidence, split_strings: bool) -> dict[str, list[Mention]]:
    """By word, in the order of the text. A string counts as one word, unless `split_strings`."""
    tree, own_modules = program.tree, {name.partition(".")[0] for name in program.modules}
    fixed = list(modules.scaffolding(program.source))

    def is_free(node: Node) -> bool:
        return not any(start <= node.start < end for start, end in fixed)

    found = [mention for node in tree.find(*IMPORTS) if is_free(node) for mention in _in_import(node, own_modules)]
    own_imports = {mention.node for mention in found}
    names = [
        name
        for name in filter(is_free, tree.find("Name"))
        if name.variable and (not name.variable.imported or own_imports.intersection(name.variable.bindings))
    ]
    found += map(_whole, [*names, *filter(is_free, tree.unbound)])
    found += _in_scaffolding(program, fixed)

    strings = [n for n in tree.find("SimpleString", "ConcatenatedString", "FormattedString") if is_free(n)]
    read = _words_in if split_strings else _as_one_word
    found += [mention for node in strings if not _is_an_option(node) for mention in read(node)]
    labels, texts = _Labels(program, evidence, names, own_modules), {m.word for m in found if m.in_string}
    own_labels = {label for label in tree.find("Label") if labels.is_users(label)}
    if split_strings:
        # What looks like a library's may be the other end of one of these: a named tuple's field, or an axis name.
        own_labels |= {label for label in tree.find("Label") if labels.may_be_users(label, texts)}
        found += [m for node in strings if _is_an_option(node) for m in _as_one_word(node) if m.word in texts]
    found += map(_whole, filter(is_free, own_labels))

    by_word: dict[str, list[Mention]] = defaultdict(list)
    for mention in sorted(found, key=lambda mention: mention.start):
        by_word[mention.word].append(mention)
    return dict(by_word)


def stores_its_keywords(function: str, arguments: int) -> bool:
    """A dictionary's `update` does. An optimiser's does not, and is given more."""
    return function in NAMESPACES or function in TAKE_ANY_KEYWORD or function == "update" and arguments < 2


def _whole(node: Node) -> Mention:
    return Mention(node.value, node, node.start, node.end)


def _is_own_module(path: str, own_modules: Collection[str]) -> bool:
    return path.startswith(".") or path.partition(".")[0] in own_modules


def _in_import(statement: Node, own_modules: Collection[str]) -> list[Mention]:
    """All that it names, if the module is the user's. Of a library's, only an alias that is not the usual one."""
    words = [
        Mention(found[0], statement, statement.start + found.start(), statement.start + found.end())
        for found in IDENTIFIER.finditer(statement.text)
        if not keyword.iskeyword(found[0])
    ]
    if _is_own_module(statement.text.split()[1], own_modules):
        return words
    has_own_alias = " as " in statement.text and words[-1].word not in (*USUAL_ALIASES, words[-2].word)
    return words[-1:] if has_own_alias else []


def _in_scaffolding(program: Program, spans: list[tuple[int, int]]) -> Iterator[Mention]:
    """The names and paths of the modules that are not joined."""
    files = modules.files_of(program.source)
    for node in program.tree.find("SimpleString") if files else ():
        if node.text[1:-1] in (*files, *files.values()) and any(start <= node.start < end for start, end in spans):
            yield from (m._replace(is_partial=False) for m in _words_in(node) if m.word != "py")


def _inside(string: Node) -> tuple[int, int]:
    """The span between its quotes."""
    return string.start + len(string.text) - len(string.text.lstrip("bBrRuU")) + 1, string.end - 1


def _texts_of(string: Node) -> list[Node]:
    return [part for part in string.children if part.kind == "FormattedStringText"]


def _as_one_word(string: Node) -> list[Mention]:
    if string.kind == "FormattedString":  # it keeps its fields, which may be what tells its values apart
        return [
            Mention(string.text, string, text.start, text.end, "" if position else "{}")
            for position, text in enumerate(_texts_of(string))
        ]
    if string.kind == "ConcatenatedString":
        prefix = "b" if re.match("r?b", string.text, re.IGNORECASE) else ""
        return [Mention(string.text, string, string.start, string.end, prefix + '"{}"')]
    value = ast.literal_eval(string.text)
    text = value.decode("latin-1") if isinstance(value, bytes) else value
    says_nothing = text.isascii() and not re.search(r"\w", text)
    return [] if says_nothing else [Mention(text, string, *_inside(string))]


def _words_in(string: Node) -> Iterator[Mention]:
    if string.kind == "ConcatenatedString":
        return
    spans = [_inside(string)] if string.kind == "SimpleString" else [(t.start, t.end) for t in _texts_of(string)]
    for span in spans:
        for found in WORD_IN_STRING.finditer(string.source, *span):
            if word := found[1]:
                is_partial = found.span() != span or string.kind == "FormattedString"
                yield Mention(word, string, *found.span(), "1" if word[0].isdecimal() else "{}", is_partial)


def _is_an_option(string: Node) -> bool:
    """Whether it is handed to JAX, which gives it a meaning. Trying another in its place would only cost trials."""
    if string.kind != "SimpleString":
        return False
    text, holder = string.text[1:-1], string.parent
    if string.statement.text.startswith(SETTINGS):
        is_known = text.lower().startswith("jax_") and Api().has_string(text.lower())
        return is_known or is_jax_string(text) or bool(re.fullmatch(r"[\d.,]{1,4}", text))
    while holder.kind in ("Tuple", "List"):
        holder = holder.parent
    if holder.kind == "Comparison":
        return text == modules.MAIN
    if holder.kind != "Arg" or holder.parent.kind != "Call":
        return False
    call, named = holder.parent, holder.get("keyword")
    function = (call.callee or call["func"].text).rpartition(".")[2]
    if function == "einsum" and not named:
        return is_einsum(text)
    is_a_librarys = "." in call.callee or call["func"].kind == "Attribute"
    takes_any_text = function in TAKE_ANY_TEXT or named is not None and named.value in TAKE_ANY_TEXT
    return is_a_librarys and not takes_any_text and is_jax_string(text)


class _Labels:
    """Tells the program's own attributes and keywords from those of libraries."""

    def __init__(self, program: Program, evidence: Evidence, names: list[Node], own_modules: Collection[str]) -> None:
        tree, self._evidence, self._own_modules = program.tree, evidence, own_modules
        self._classes = {cls.name for cls in tree.find("ClassDef")} | NAMESPACES | {"type"}
        self._parameters = {name.value for name in names if name.parent.kind == "Param"}
        self._takes_any_keyword = any(name.parent.role == "star_kwarg" for name in names)
        self._attributes = {name.value for name in names if name.scope.node.kind == "ClassDef" and name.binds}
        self._attributes |= {label.value for label in tree.find("Label") if _is_stored(label)}

    def is_users(self, label: Node) -> bool:
        is_keyword, used = label.role == "keyword", _used_with(label)
        if used is None:  # a keyword of a class statement
            return label.value in self._parameters
        path = used.qualified
        if _is_own_module(path, self._own_modules):
            return True
        if is_keyword and _is_stored(label):
            return True
        if path and not (is_keyword and path.rpartition(".")[2] in FORWARDERS):
            return False
        if self._never_ran(label) and not is_common_member(label.value):  # the line may run at a larger size
            return True
        owners = self._owners(used)
        if owners and all(v.kind == "array" or v.kind == "object" and v.name not in self._classes for v in owners):
            return False
        is_defined = label.value in self._attributes or is_keyword and label.value in self._parameters
        is_caught = is_keyword and self._takes_any_keyword and not path and used.kind != "Attribute"
        return is_defined or is_caught or not Api().has_name(label.value)

    def may_be_users(self, label: Node, texts: Collection[str]) -> bool:
        """Whether it is spelled like an attribute of the program's or one of `texts`, and is not surely a library's."""
        used = _used_with(label)
        is_a_librarys = used is None or used.qualified or any(owner.kind == "array" for owner in self._owners(used))
        return not is_a_librarys and (label.value in self._attributes or label.value in texts)

    def _never_ran(self, label: Node) -> bool:
        """Then nothing shows whose it is."""
        return not self._evidence.cut_short and self._evidence.times_run(label.statement) == 0

    def _owners(self, used: Node) -> list[Value]:
        return self._evidence.values(used["value"]) if used.kind == "Attribute" else []


def _used_with(label: Node) -> Node | None:
    """The function that a keyword is given to, or the whole access of an attribute."""
    return label.parent.parent.get("func") if label.role == "keyword" else label.parent


def _is_stored(label: Node) -> bool:
    if label.role == "attr":
        return label.parent.binds and not label.parent.qualified
    if (call := label.parent.parent).kind != "Call":
        return False
    positional = [argument for argument in call.all("args") if not argument.get("keyword")]
    return stores_its_keywords((call.callee or call["func"].text).rpartition(".")[2], len(positional))
