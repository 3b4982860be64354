"""A setting of XLA's may turn off the part of it that is slow: on the one `jit`, or else as a flag."""

import ast
from collections.abc import Iterator

from reducer.program.edit import Change
from reducer.program.place import PROGRAM_FILE
from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File
from reducer.remedies.soundness.reach import may_be_traced

SETTING = """\
import importlib.metadata
import os

if importlib.metadata.version("jaxlib") == "{jaxlib}":  # another release may not know the flag, and would abort
    os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " {flag}"
"""
JIT_OPTIONS = """\
{name} = {{}}
if {version} == "{jax}":  # a part of its XLA is slow here; another release may not know the option
    {name}["compiler_options"] = {{{setting}}}
"""
IN_A_REPRO = """\
import os

os.environ["XLA_FLAGS"] = "{flag}"
"""


def set_compiler_option(case: Case) -> Iterator[Patch]:
    """Only `jax.jit` takes it, and only where no other transformation is around it."""
    if not (found := case.function()):
        return
    (file, function), code = found, case.code
    for jit in file.jits_of(function):
        parts = [jit.func, *jit.args[:1]] if isinstance(jit, ast.Call) else [jit]
        if "jax.jit" in map(file.meaning, parts) and "compiler_options" not in file.text_of(jit):
            uses = code.uses(function if jit in getattr(function, "decorator_list", ()) else jit)
            nested = (
                may_be_traced(code, use) if code.call_of(use) else f"{code.cite(use)} hands it on" for use in uses
            )
            advice = f"compile it with `{{{case.edit}}}`"
            yield Patch(advice, file, _with_the_option(case, file, jit), next(filter(None, nested), ""))


def _with_the_option(case: Case, file: File, jit: ast.expr) -> list[Change]:
    if case.is_a_repro:
        return file.with_jit_option(jit, f"compiler_options={{{case.edit}}}")
    (version, imports), name = file.name_for("jax.__version__"), file.fresh("JIT_OPTIONS")
    options = JIT_OPTIONS.format(name=name, version=version, jax=case.versions["jax"], setting=case.edit)
    return [*imports, file.define(jit, options), *file.with_jit_option(jit, f"**{name}")]


def set_xla_flag(case: Case) -> Iterator[Patch]:
    """The same setting for the whole program."""
    ((name, value),) = ast.literal_eval(f"{{{case.edit}}}").items()
    flag = f"--{name}={str(value).lower() if isinstance(value, bool) else value}"
    if file := case.files.get(PROGRAM_FILE):
        setting = (IN_A_REPRO if case.is_a_repro else SETTING).format(jaxlib=case.versions.get("jaxlib"), flag=flag)
        yield Patch(f"set `XLA_FLAGS={flag}`", file, [file.at_the_top(setting)], xla_flag=flag)


def is_unheeded(flag: str, stderr: str) -> bool:
    """XLA stops at a flag that it does not know, and warns of one that it no longer heeds."""
    return flag.removeprefix("--").partition("=")[0] in stderr
