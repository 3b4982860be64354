"""The arguments and options that several commands share."""

from typing import Annotated

from typer import Argument, Option

SAFETY, OUTPUT = "Safety", "What the repro keeps"
Program = Annotated[
    str, Argument(help="A script, a notebook, tests/test_x.py::test_name, or with -m a module.", show_default=False)
]
Module = Annotated[bool, Option("-m", help="PROGRAM is a module, as with `python -m`.")]
OracleText = Annotated[
    str,
    Option(
        "--oracle",
        metavar="EXPR",
        show_default=False,
        help="What counts as slow: `compile_time>30`, `b.run_time/a.run_time>3`, `time(f)/time(g)>5`, "
        "`file.py:plugin`. Or as wrong: `error`, `nan`, `mismatch`, `mismatch(f, g)`. "
        "Left out, it is picked from the first run.",
    ),
]
SideA = Annotated[
    list[str] | None,
    Option(
        "--a",
        metavar="SPEC",
        help="How side A differs: `jax==0.4.31`, an interpreter, `NAME=VALUE`, `args:...` or `git:REF`.",
    ),
]
SideB = Annotated[list[str] | None, Option("--b", metavar="SPEC", help="How side B, the slow one, differs.")]
Python = Annotated[
    str,
    Option(
        metavar="PATH",
        show_default=False,
        help="The interpreter that runs the program. Default: the active environment's.",
    ),
]
Target = Annotated[
    str,
    Option(
        metavar="DEVICE",
        show_default=False,
        help="Compile for an accelerator that is not here: `h100`, `a100`, `h200`, `b200`, `l4`, `h100:8` or a file.",
    ),
]
Test = Annotated[
    str, Option(metavar="SCRIPT", show_default=False, help="A C-Reduce style test: exit 0 means still interesting.")
]
Budget = Annotated[
    str,
    Option(
        metavar="TIME",
        show_default=False,
        help="Such as 90s or 10m. Default: 10 minutes or 30 runs, whichever is longer.",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
AllowWrite = Annotated[list[str] | None, Option(metavar="PATH", help="Let trials write there.", rich_help_panel=SAFETY)]
AllowNetwork = Annotated[bool, Option("--allow-network", help="Let trials use the network.", rich_help_panel=SAFETY)]
Strict = Annotated[bool, Option("--strict", help="Write nothing that may hold private text.", rich_help_panel=SAFETY)]
