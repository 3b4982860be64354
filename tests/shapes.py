"""Programs that grow in one way each, and the work that the tool's analyses spend on them."""

import ast
import builtins
import sys

from helpers import program_of

from reducer.probe import observer
from reducer.probe.recorder import Clock
from reducer.program.evidence import Evidence


def lines(template, n, separator="\n"):
    return separator.join(template.format(i=i, before=i - 1, after=i + 1) for i in range(1, n + 1))


def in_function(body):
    return "def f(x):\n" + "".join(f"    {line}\n" for line in body.split("\n")) + "    return x\nprint(f(a))"


SHAPES = {
    "one name rebound": lambda n: in_function(lines("x = np.tanh(x) + {i}", n)),
    "rebound in branches": lambda n: in_function(lines("if x[0] < {i}:\n    x = x + {i}", n)),
    "rebound in a loop": lambda n: in_function("for _ in range(2):\n" + lines("    x = x + {i}", n)),
    "a rebound global": lambda n: lines("a = a + {i}\ndef g{i}():\n    return a\nprint(g{i}())", n),
    "distinct names": lambda n: in_function("v0 = x\n" + lines("v{i} = v{before} * {i}", n) + f"\nx = v{n}"),
    "early returns": lambda n: in_function(lines("v{i} = x + {i}\nif {i} % 2 > 1:\n    return v{i}", n)),
    "functions": lambda n: lines("def g{i}(x, unused):\n    return x + 1\na = g{i}(a, {i})", n) + "\nprint(a)",
    "calls of one function": lambda n: "def g(x, unused):\n    return x + 1\n" + lines("print(g(a, {i}))", n),
    "classes": lambda n: lines(
        "class C{i}:\n    def __init__(self):\n        self.w = a\n    def run(self, x, unused):\n"
        "        return self.w + x\nprint(C{i}().run(a, {i}))",
        n,
    ),
    "methods": lambda n: (
        "class C:\n    def __init__(self):\n        self.w = a\n"
        + lines("    def m{i}(self):\n        self.w{i} = self.w", n)
        + "\nc = C()\n"
        + lines("c.m{i}()", n)
    ),
    "imports": lambda n: lines("import math as m{i}\nprint(m{i}.sqrt({i}))", n),
    "loops": lambda n: lines("xs = []\nfor i in range({i}, {after}):\n    xs.append(i)\nprint(xs)", n),
    "a chain of branches": lambda n: in_function(
        "if x[0] < 0:\n    pass\n" + lines("elif x[0] == {i}:\n    x = -x", n)
    ),
    "a switch": lambda n: (
        "def f():\n    import jax\n    return jax.lax.switch(0, [" + lines("lambda x, y: x + {i}", n, ", ") + "], a, a)"
    ),
    "a table": lambda n: "print(np.array([" + lines("({i}, {i}.5, a[0])", n, ", ") + "]))",
    "a dictionary": lambda n: "d = {" + lines("'k{i}': a + {i}", n, ", ") + "}\n" + lines("print(d['k{i}'])", n),
    "small dictionaries": lambda n: lines("d = {{'k': a + {i}}}\nprint(d['k'])", n),
    "arguments": lambda n: f"def g({lines('p{i}', n, ', ')}):\n    return p1\nprint(g({lines('a', n, ', ')}))",
    "a long sum": lambda n: "print(a" + lines(" + a * {i}", n, "") + ")",
    "a chain of calls": lambda n: "print(a" + lines(".clip(0, {i})", n // 2, "") + ")",
    "nested calls": lambda n: "print(" + "np.tanh(" * (n // 3) + "a" + ")" * (n // 3) + ")",
    "nested blocks": lambda n: "".join(f"{' ' * i}if a[0]:\n{' ' * i} a = a + {i}\n" for i in range(n // 5)),
}


def observed(shape, n):
    """A program of that shape, with the evidence of a run in this process."""
    program = program_of(f"import numpy as np\na = np.ones(3)\n{SHAPES[shape](n)}\n")
    watcher, tree = observer.Observer(Clock()), ast.parse(program.source)
    watcher.instrument(tree, program.source)
    try:
        exec(compile(ast.fix_missing_locations(tree), shape, "exec"), {"print": lambda *values: None})
    finally:
        for name in (observer.SEE, observer.RAN):
            delattr(builtins, name)
    report = watcher.report()
    return program, Evidence(program, report | {"ran": {str(line): times for line, times in report["ran"].items()}})


def lines_run(work):
    """The lines of Python that it runs, with each round of a loop or a comprehension."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(earlier)
    return count
