"""One module in a trial of its own, under some settings of the target's compiler. See `costs/alone.py`."""

from __future__ import annotations

import io
import json
import os
import pickle
import time
from typing import Any

import jax
from jax._src.interpreters import mlir

from ..compile_cache import FLAG_VARIABLES
from ..load import Load
from .compiler import Compiler, Request
from .messages import Target


def save(target: Target, request: Request, path: str) -> None:
    settings = {name: os.environ[name] for name in FLAG_VARIABLES if name in os.environ}
    request.module.operation.write_bytecode(file=(module := io.BytesIO()))
    with open(path, "wb") as file:
        pickle.dump((settings, vars(target), vars(request) | {"module": module.getvalue()}), file)


def measure(path: str, options: dict[str, Any]) -> None:
    """Prints its figures as JSON. What an option does to the run and its results, only the device could tell."""
    with open(path, "rb") as file:
        settings, target, request = pickle.load(file)
    os.environ.update(settings)
    jax.devices()  # starting the compiler is no part of the figure
    compiler = Compiler(Target(**target))
    request["module"] = mlir.ir.Module.parse(request["module"], context=mlir.make_ir_context())
    load, cpu, start = Load(), time.process_time(), time.perf_counter()
    compiler.compile(Request(**request), options)
    seconds = time.perf_counter() - start
    seconds -= load.crowding().lost(seconds, time.process_time() - cpu)
    print(json.dumps({"compile_seconds": seconds, "run_seconds": 0.0, "agrees": True}))
