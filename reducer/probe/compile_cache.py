"""A module that an earlier trial compiled is loaded, and credited with what it cost then."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from typing import Any

FLAG_VARIABLES = ("XLA_FLAGS", "LIBTPU_INIT_ARGS")
# jax takes these out of a `jit`'s `compiler_options`, and keeps them apart.
BUILD_OPTIONS = ("optimization_level", "memory_fitting_level", "exec_time_optimization_effort", "memory_fitting_effort")


def cost_file(folder: str | None, fingerprint: str, arguments: tuple[Any, ...]) -> str | None:
    """For a module under these options of the compiler."""
    if not folder:
        return None
    import jax

    options = [_described(argument) for argument in arguments if hasattr(argument, "env_option_overrides")]
    effort = [item for item in jax.config.values.items() if re.search("optimization|effort", item[0])]
    flags = list(map(os.environ.get, FLAG_VARIABLES))
    settings = hashlib.sha256(repr((flags, options, effort)).encode()).hexdigest()[:8]
    return os.path.join(folder, f"{fingerprint}-{settings}.cost.json")


def _described(options: Any) -> list[str]:
    moved = [getattr(options.executable_build_options, name, None) for name in BUILD_OPTIONS]
    return [*sorted(map(repr, options.env_option_overrides)), *map(str, moved)]


def known_cost(path: str) -> dict[str, Any] | None:
    with contextlib.suppress(OSError, ValueError), open(path) as file:
        return json.load(file)
    return None


def store_cost(path: str, cost: dict[str, Any]) -> None:
    with contextlib.suppress(OSError), open(path, "w") as file:
        json.dump(cost, file)


def use(folder: str | None) -> None:
    """Turns jax's persistent cache on, in this folder, or off."""
    import jax

    jax.config.update("jax_enable_compilation_cache", bool(folder))
    if folder:
        jax.config.update("jax_compilation_cache_dir", folder)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        jax.config.update("jax_persistent_cache_min_entry_size_bytes", -1)
        # XLA's own caches would take autotuning out of the compiles that are measured.
        if "jax_persistent_cache_enable_xla_caches" in jax.config.values:
            jax.config.update("jax_persistent_cache_enable_xla_caches", "none")
