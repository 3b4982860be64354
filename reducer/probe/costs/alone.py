"""One computation in a trial of its own, under some settings of the compiler's. Many of those abort the process."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import pickle
import re
import subprocess
import sys
from typing import Any

import jax

from .bench import Compiled, Form, on_host, same_results


def save(form: Form, path: str) -> None:
    from jax import export  # some releases need another package for it

    operands = form.operands()
    exported = dataclasses.replace(export.export(form.jitted())(*operands), _get_vjp=None)
    keys = [jax.random.key_impl(x) if jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key) else None for x in operands]
    settings = {name: os.environ[name] for name in ("XLA_FLAGS",) if name in os.environ}
    with open(path, "wb") as file:
        pickle.dump((settings, jax.config.jax_enable_x64), file)
        pickle.dump((exported, list(map(on_host, operands)), keys, list(form.donated), dict(form.options)), file)


def measure(path: str, options: dict[str, Any]) -> None:
    """Prints its figures as JSON. The first call, which has no options, stores the results for the others."""
    with open(path, "rb") as file:
        settings, is_x64 = pickle.load(file)
        os.environ.update(settings)
        jax.config.update("jax_enable_x64", is_x64)
        exported, arrays, keys, donated, own_options = pickle.load(file)
    operands = [jax.random.wrap_key_data(x, impl=kind) if kind else x for x, kind in zip(arrays, keys, strict=True)]
    arguments = [lambda x=x: jax.device_put(x).copy() for x in operands]
    compiled = Compiled(Form(jax.make_jaxpr(exported.call)(*operands), arguments, donated, own_options | options))
    figures: dict[str, Any] = {
        "compile_seconds": compiled.compile_seconds,
        "run_seconds": compiled.run_seconds(),
        "agrees": True,
    }
    instructions = re.sub(r", metadata=\{.*?\}|\.\d+", "", compiled.executable.as_text())
    figures["module"] = hashlib.sha256(instructions.encode()).hexdigest()
    with open(f"{path}.results", "rb" if options else "wb") as file:
        if options:
            figures["agrees"] = same_results(pickle.load(file), compiled.results)
        else:
            pickle.dump(list(map(on_host, compiled.results)), file)
    print(json.dumps(figures))


def print_flags() -> None:
    """XLA's own list, which it prints as it exits."""
    command, variables = [sys.executable, "-c", "import jax; jax.devices()"], {**os.environ, "XLA_FLAGS": "--help"}
    subprocess.run(command, env=variables, stderr=subprocess.STDOUT, check=False)


def print_accepted(options: dict[str, Any]) -> None:
    """The names of those that the compiler takes. XLA also lists flags that it has only for old programs' sake."""
    lowered = jax.jit(lambda: 0).lower()
    for name, value in options.items():
        with contextlib.suppress(Exception):
            lowered.compile({name: value})
            print(name)
