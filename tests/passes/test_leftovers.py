"""What hoisting, joining and freezing leave behind, and no person would write."""

import pytest
from helpers import program_of

from reducer.editing.offers import tidied
from reducer.passes import anonymize, imports, namespaces, polish, statements
from reducer.program.apply import apply
from reducer.program.edit import compatible
from reducer.program.evidence import Evidence


def edited(source, find):
    program = program_of(source)
    return apply(program, compatible(find(program, Evidence(program)))).source.rstrip()


@pytest.mark.parametrize(
    "before, after",
    [
        (
            "class C:\n    n = 3\n    m: int = n + 1\n"
            "    @staticmethod\n    def f(x):\n        return x * C.m\nprint(C.f(1))",
            "n = 3\nm: int = n + 1\ndef f(x):\n    return x * m\nprint(f(1))",
        ),
        (
            "class C:\n    def __init__(self):\n        pass\n"
            "    def f(self, x):\n        return self.f(x)\nc = C()\nc.f(1)",
            "def f(x):\n    return f(x)\nf(1)",
        ),
        (
            "class C:\n    def __call__(self, x):\n        return x\nprint(map(C(), []))",
            "def call(x):\n    return x\nprint(map(call, []))",
        ),
    ],
)
def test_a_class_without_state_becomes_its_members(before, after):
    assert edited(before, namespaces.dissolve_stateless_classes) == after


@pytest.mark.parametrize("use", ["c.n = 2\nprint(c.n)", "print(c, c.n)", "print(isinstance(1, C), c.n)"])
def test_a_class_stays_if_it_is_more_than_its_members(use):
    program = program_of(f"class C:\n    n = 1\nc = C()\n{use}")
    assert not list(namespaces.dissolve_stateless_classes(program, Evidence(program)))


@pytest.mark.parametrize(
    "before",
    [
        "from types import SimpleNamespace\nc = SimpleNamespace(a=input())\nprint(c.a, c.a)",
        "class C:\n    pass\nself = object.__new__(C)\nself.a = input()\nprint(self.a, self.a)",
    ],
)
def test_an_object_that_only_holds_names_becomes_variables(before):
    assert edited(before, namespaces.attributes_to_variables) == "a = input()\nprint(a, a)"


@pytest.mark.parametrize(
    "before, after",
    [
        ("import importlib\nprint(importlib.import_module('os.path').sep)", "import os.path\nprint(os.path.sep)"),
        ("print(__import__('os.path').sep)", "import os.path\nprint(os.sep)"),
        ("import sys\nprint(sys.modules['os'].sep)", "import os\nprint(os.sep)"),
    ],
)
def test_a_module_that_is_looked_up_by_name_is_imported(before, after):
    assert edited(before, imports.plain_imports) == after


@pytest.mark.parametrize(
    "before, after",
    [
        (
            "model = input()\nself = model\nself.a = 1\nprint(self.a, model)",
            "model = input()\nmodel.a = 1\nprint(model.a, model)",
        ),
        (
            "a = input()\nprint(a)\nb = a\nwhile b:\n    b = b[1:]\nprint(b)",
            "a = input()\nprint(a)\nwhile a:\n    a = a[1:]\nprint(a)",
        ),
        ("import os.path\nimport os\nimport os\nprint(os.sep)", "import os\nprint(os.sep)"),
        ("print(getattr(input(), 'a'), **{'sep': 1}, **dict(end=2), **{})", "print(input().a, sep=1, end=2)"),
        ("from types import SimpleNamespace\nprint(SimpleNamespace(a=input()).a)", "print(input())"),
        ("print(lambda x, y=1, *args, z=2, **kwargs: x)", "print(lambda x: x)"),
        (
            "def f(x, *, y, z):\n    return x + z\nprint(f, f(1, y=2, z=3))",
            "def f(x, *, z):\n    return x + z\nprint(f, f(1, z=3))",
        ),
        ("class C:\n    def tree_flatten(self):\n        pass\nprint(C())", "class C:\n    pass\nprint(C())"),
    ],
)
def test_tidying_removes_it(before, after):
    program = program_of(before)
    assert tidied(program, Evidence(program)).source == after + "\n"


@pytest.mark.parametrize(
    "source",
    [
        "a = input()\nb = a\nwhile b:\n    b = b[1:]\nprint(a, b)",
        "def f(x, *args, **kwargs):\n    return x\nprint(f, f(1, 2, k=3))",
        "@id\nclass C:\n    def tree_flatten(self):\n        pass\nprint(C())",
    ],
)
def test_tidying_keeps_what_only_looks_left_over(source):
    program = program_of(source)
    assert tidied(program, Evidence(program)) == program


@pytest.mark.parametrize(
    "before, after",
    [
        ("print(lambda carry, y: carry, lambda x: 1)", "print(lambda carry, _: carry, lambda _: 1)"),
        ("print(lambda x, y, z: x)", "print(lambda x, *_: x)"),
        ("print((lambda x, y: x)(1, y=2))", "print((lambda x, y: x)(1, y=2))"),
        ("for i in 'ab':\n    print()", "for _ in 'ab':\n    print()"),
        ("(a, b, c, d, e, f) = input()\nprint(b, f)", "(_, b, *_, f) = input()\nprint(b, f)"),
    ],
)
def test_a_name_that_must_be_there_and_is_not_read_is_blank(before, after):
    assert edited(before, polish.blank_unused_names) == after


def test_self_is_renamed_only_outside_a_class():
    program = program_of("class Model:\n    def f(self):\n        return self\nself = Model()\nprint(self.f(), self)")
    _, edit = anonymize.renames(program, Evidence(program), ())["self"]
    assert apply(program, [edit]).source.endswith("return self\nx = Model()\nprint(x.f(), x)\n")


def test_an_attribute_goes_together_with_its_declared_field():
    source = "class C:\n    x: int\n    y: int\n    def __init__(self):\n        self.x = 1\n        self.y = 2\nC()"
    program = program_of(source)
    results = [apply(program, [edit]).source for edit in statements.drop_statements(program, Evidence(program))]
    (without_x,) = [text for text in results if "self.x" not in text and "self.y" in text]
    assert "x: int" not in without_x and "y: int" in without_x


@pytest.mark.parametrize("method, stores", [("__init__", "self.x = 1; self.x = 2"), ("reset", "self.x = 1")])
def test_a_field_stays_for_another_store_or_a_generated_constructor(method, stores):
    program = program_of(f"class C:\n    x: int\n    def {method}(self):\n        {stores}\nC().{method}()")
    results = [apply(program, [edit]).source for edit in statements.drop_statements(program, Evidence(program))]
    without = [text for text in results if "self.x = 1" not in text and method in text.partition("C()")[0]]
    assert without and all("x: int" in text for text in without)


def test_a_while_loops_test_and_body_are_named_for_what_they_do():
    source = (
        "import jax\ndef going(s):\n    return s\ndef advance(s):\n    return s\njax.lax.while_loop(going, advance, 0)"
    )
    names = anonymize.renames(program := program_of(source), Evidence(program), ())
    assert (names["going"][0], names["advance"][0]) == ("cond", "body")
