"""The `reduce` command."""

import contextlib
import io
import json
import shlex
import signal
import sys
import traceback
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer import Argument, Option

from reducer.cli import summary
from reducer.cli.blamed import show_blame
from reducer.cli.checked import show_check
from reducer.cli.display import showing_progress
from reducer.cli.flags import (
    OUTPUT,
    SAFETY,
    AllowNetwork,
    AllowWrite,
    AsJson,
    Budget,
    Module,
    OracleText,
    Program,
    Python,
    SideA,
    SideB,
    Strict,
    Target,
    Test,
)
from reducer.cli.shell import recover_threshold
from reducer.errors import ReduceError
from reducer.workflows import bisecting, blaming, checking, describing, doctor, fixing, reducing, triaging
from reducer.workflows.options import Options, as_tuple, clear_errors

EXIT_CODES = {
    "confirmed": 0,
    "slow": 0,
    "found": 0,
    "not_slow": 1,
    "unconfirmed": 3,
    "withheld": 3,
    "fixed": 0,
    "unfixed": 3,
}
BAD_INPUT, CRASH, INTERRUPTED = 2, 4, 130

# Typer has no default command beside subcommands, so each command is an application of its own.
APPS = {
    name: typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="markdown")
    for name in ("", "check", "fix", "triage", "bisect", "doctor")
}


@APPS[""].command(no_args_is_help=True)
def reduce(
    context: typer.Context,
    program: Program,
    oracle: OracleText = "",
    a: SideA = None,
    b: SideB = None,
    test: Test = "",
    python: Python = "",
    target: Target = "",
    module: Module = False,
    out: Annotated[str, Option(metavar="DIR", show_default=False, help="Default: STEM-repro.")] = "",
    budget: Budget = "",
    jobs: Annotated[
        int,
        Option(
            min=0,
            metavar="N",
            show_default=False,
            help="Trials at once. Default: what cores, memory and devices allow.",
        ),
    ] = 0,
    cluster: Annotated[
        str, Option(metavar="ADDRESS", show_default=False, help="Run trials on this Dask scheduler's workers.")
    ] = "",
    as_json: AsJson = False,
    no_explain: Annotated[bool, Option("--no-explain", help="Leave out the experiments on the repro.")] = False,
    versions: Annotated[bool, Option("--versions", help="Also try the newest jax and some XLA flags.")] = False,
    allow_write: AllowWrite = None,
    allow_network: AllowNetwork = False,
    deny: Annotated[
        list[str] | None, Option(metavar="WORD", help="One more word that must not leak.", rich_help_panel=SAFETY)
    ] = None,
    strict: Strict = False,
    keep_import: Annotated[
        list[str] | None, Option(metavar="PACKAGE", help="Keep this library.", rich_help_panel=OUTPUT)
    ] = None,
    keep_data: Annotated[
        bool, Option("--keep-data", help="Ship data files if only they will do.", rich_help_panel=OUTPUT)
    ] = False,
    keep_names: Annotated[
        bool, Option("--keep-names", help="Keep your names, strings and constants.", rich_help_panel=OUTPUT)
    ] = False,
    no_grow: Annotated[
        bool, Option("--no-grow", help="Let no size end larger than it was.", rich_help_panel=OUTPUT)
    ] = False,
) -> None:
    """Turn a large, slow JAX program into a small, confirmed repro. The program's own arguments go after `--`.

    Also: `reduce check` says which line is slow and why, `reduce fix` offers a patch, `reduce triage` is for CI,
    `reduce bisect` finds the first slow commit or release, and `reduce doctor` tries this machine.
    """
    options = Options(
        program,
        oracle=_as_typed(oracle),
        args=context.obj,
        python=python,
        target=target,
        is_module=module,
        allow_write=as_tuple(allow_write),
        allow_network=allow_network,
        a=as_tuple(a),
        b=as_tuple(b),
        test=test,
        out=out,
        budget=budget,
        jobs=jobs,
        cluster=cluster,
        keep_imports=as_tuple(keep_import),
        keep_data=keep_data,
        keep_names=keep_names,
        grow=not no_grow,
        deny=as_tuple(deny),
        strict=strict,
        explain=not no_explain,
        versions=versions,
    )
    with _exits(), showing_progress() as progress:
        reduced = reducing.reduce_program(options, progress)
    if reduced.out and not as_json:
        summary.show_repro(reduced)
    if reduced.checked and not as_json:
        show_check(reduced.checked)
    if reduced.message:
        summary.say(reduced.message, stderr=True)
    _finish(reduced.result, as_json)


@APPS["check"].command(no_args_is_help=True)
def check(
    context: typer.Context,
    program: Program,
    oracle: OracleText = "",
    a: SideA = None,
    b: SideB = None,
    test: Test = "",
    python: Python = "",
    target: Target = "",
    module: Module = False,
    budget: Annotated[
        str, Option(metavar="TIME", show_default=False, help="Stop the program after this long. Default: 10m.")
    ] = "",
    as_json: AsJson = False,
    no_explain: Annotated[bool, Option("--no-explain", help="Only say whether the oracle holds.")] = False,
    allow_write: AllowWrite = None,
    allow_network: AllowNetwork = False,
) -> None:
    """Run a program, and say which line has the cost, why, and whether that is abnormal."""
    options = Options(
        program,
        oracle=_as_typed(oracle),
        args=context.obj,
        python=python,
        target=target,
        is_module=module,
        a=as_tuple(a),
        b=as_tuple(b),
        test=test,
        budget=budget,
        explain=not no_explain,
        allow_write=as_tuple(allow_write),
        allow_network=allow_network,
    )
    with _exits(), showing_progress() as progress:
        checked = checking.check_program(options, progress)
    if not as_json:
        show_check(checked)
    _finish(checked.result, as_json, checked.interrupted)


@APPS["fix"].command(no_args_is_help=True)
def fix(
    context: typer.Context,
    program: Program,
    oracle: OracleText = "",
    a: SideA = None,
    b: SideB = None,
    python: Python = "",
    target: Target = "",
    module: Module = False,
    budget: Annotated[str, Option(metavar="TIME", show_default=False, help="Default: 10m.")] = "",
    allow_write: AllowWrite = None,
    allow_network: AllowNetwork = False,
) -> None:
    """Print a patch that was measured to make the program fast and keep its results. No file of yours is changed."""
    options = Options(program, _as_typed(oracle), context.obj, as_tuple(a), as_tuple(b), python, module, budget=budget)
    options = replace(options, target=target, allow_write=as_tuple(allow_write), allow_network=allow_network)
    with _exits(), showing_progress() as progress:
        fixed = fixing.fix(options, progress)
    summary.say("\n".join(fixed.lines), stderr=True)
    sys.stdout.buffer.write(fixed.diff)
    raise typer.Exit(EXIT_CODES[fixed.status])


@APPS["bisect"].command(no_args_is_help=True)
def bisect(
    context: typer.Context,
    program: Program,
    good: Annotated[
        str,
        Option(
            metavar="SPEC",
            show_default=False,
            help="What is fast, as in `git:main` or `jax==0.4.31`. Default: find a release.",
        ),
    ] = "",
    bad: Annotated[
        str, Option(metavar="SPEC", show_default=False, help="A later one that is slow. Default: what you have.")
    ] = "",
    nightly: Annotated[
        str, Option(metavar="INDEX", show_default=False, help="Also try the nightly builds of this index or folder.")
    ] = "",
    oracle: OracleText = "",
    python: Python = "",
    target: Target = "",
    module: Module = False,
    budget: Annotated[
        str, Option(metavar="TIME", show_default=False, help="For all installs and runs. Default: no limit.")
    ] = "",
    as_json: AsJson = False,
    allow_write: AllowWrite = None,
    allow_network: AllowNetwork = False,
) -> None:
    """Find what made a program slow: the commit and its guilty hunks, or the release of jax or another package."""
    options = Options(
        program,
        _as_typed(oracle),
        context.obj,
        python=python,
        target=target,
        is_module=module,
        budget=budget,
        nightly=nightly,
        allow_write=as_tuple(allow_write),
        allow_network=allow_network,
    )
    if blaming.names_a_commit(good, bad):
        with _exits(), showing_progress() as progress:
            blame = blaming.blame(options, good, bad, progress)
        if not as_json:
            show_blame(blame)
        _finish(blame.as_json(), as_json)
    with _exits(), showing_progress() as progress:
        found = bisecting.bisect(options, good, bad, progress)
    if not as_json:
        summary.show_bisection(found)
    _finish(found, as_json)


@APPS["triage"].command()
def triage(
    config: Annotated[
        str, Argument(help="A TOML file, or a pyproject.toml with a `tool.reduce` table.")
    ] = "pyproject.toml",
    a: Annotated[
        list[str] | None, Option("--a", metavar="SPEC", help="Compare every program against this, as in `git:main`.")
    ] = None,
    out: Annotated[str, Option(metavar="DIR", show_default=False, help="Default: reduce-triage.")] = "",
    budget: Annotated[
        str, Option(metavar="TIME", show_default=False, help="For all programs together. Default: 30m.")
    ] = "",
    python: Python = "",
    target: Target = "",
    save_baseline: Annotated[
        bool, Option("--save-baseline", help="Store the figures that later runs compare against.")
    ] = False,
    strict: Strict = False,
    as_json: AsJson = False,
) -> None:
    """For CI: check many programs, and reduce those that are slow."""
    overrides = {"a": a, "out": out, "budget": budget, "python": python, "target": target, "strict": strict}
    with _exits(), showing_progress(live=False) as progress:
        triaged = triaging.triage(
            config, {key: value for key, value in overrides.items() if value}, save_baseline, progress
        )
    print(json.dumps(triaged.result, indent=2) if as_json else triaged.summary)
    for annotation in triaged.annotations:
        print(annotation, file=sys.stderr)  # the runner reads both streams, and stdout may be JSON
    raise typer.Exit(triaged.exit_code)


@APPS["doctor"].command()
def examine(
    python: Python = "",
    a: SideA = None,
    b: SideB = None,
    save_target: Annotated[
        Path | None, Option(metavar="FILE", help="Only describe this machine's GPU, for `--target FILE` elsewhere.")
    ] = None,
) -> None:
    """Run a few tiny trials, and say what works on this machine and its devices."""
    options = Options("", python=python, a=as_tuple(a), b=as_tuple(b))
    with _exits(), showing_progress(live=False) as progress:
        if save_target:
            describing.save_target(options, save_target, progress)
            summary.say(f"Wrote {save_target}. On any machine, give it as --target {shlex.quote(str(save_target))}.")
            raise typer.Exit
        findings = []
        for finding in doctor.examine(options, progress):
            findings.append(finding)
            summary.say(f"{'ok' if finding.works else 'FAILS':<6}{finding.check}: {finding.details}")
    raise typer.Exit(0 if all(finding.works for finding in findings) else BAD_INPUT)


def _as_typed(oracle: str) -> str:
    oracle, message = recover_threshold(oracle)
    if message:
        summary.say(message, stderr=True)
    return oracle


def _finish(result: dict[str, Any], as_json: bool, interrupted: bool = False) -> None:
    if as_json:
        print(json.dumps(result, indent=2))
    raise typer.Exit(INTERRUPTED if interrupted else EXIT_CODES[result["status"]])


@contextlib.contextmanager
def _exits() -> Iterator[None]:
    try:
        with clear_errors():
            yield
    except ReduceError as error:
        summary.say(str(error), "red", stderr=True)
        raise typer.Exit(BAD_INPUT) from None
    except KeyboardInterrupt as interrupt:
        summary.say(str(interrupt) or "Interrupted.", stderr=True)
        raise typer.Exit(INTERRUPTED) from None


def main() -> None:
    words = sys.argv[1:]
    own, program_args = (words[: words.index("--")], words[words.index("--") + 1 :]) if "--" in words else (words, [])
    if own == ["--version"]:
        print(f"reduce {version('jax-reduce')}")
        return
    command = own[0] if own and own[0] in APPS else ""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a CI timeout is an interruption like any other
    for stream in (sys.stdout, sys.stderr):
        cast(io.TextIOWrapper, stream).reconfigure(errors="backslashreplace")  # a file's name may be any bytes
    try:
        APPS[command](own[bool(command) :], prog_name=f"reduce {command}".strip(), obj=tuple(program_args))
    except Exception:
        # Python's own exit code would be 1, which says that the program is not slow.
        traceback.print_exc()
        summary.say("This is a fault of reduce, not of your program. Please report it.", "red", stderr=True)
        sys.exit(CRASH)
