"""Turn a large, slow JAX program into a small, confirmed repro. docs/usage.md describes the three public names."""

from typing import TYPE_CHECKING, Any

from reducer.errors import ReduceError

if TYPE_CHECKING:
    from reducer.api import check, reduce

__all__ = ["ReduceError", "check", "reduce"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that importing one module of the package does not import them all.
    if name in ("check", "reduce"):
        from reducer import api

        return getattr(api, name)
    raise AttributeError(f"module 'reducer' has no attribute {name!r}")
