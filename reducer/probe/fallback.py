"""Notices that jax went on with the CPU because an accelerator did not start, which jax itself only logs."""

from __future__ import annotations

import logging
import sys

BRIDGE = "jax._src.xla_bridge"


class Fallback(logging.Filter):
    """A filter, since a handler would keep jax's messages from the program's stderr."""

    def __init__(self) -> None:
        super().__init__()
        self._complaints: list[str] = []

    def listen(self) -> None:
        logging.getLogger(BRIDGE).addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            error = record.exc_info and record.exc_info[1]
            self._complaints.append(" ".join(f"{record.getMessage()} {error or ''}".split()))
        return True

    def warning(self) -> str:
        """Empty if jax has an accelerator, knows of none, or was told which platform to take."""
        default = getattr(sys.modules.get(BRIDGE), "_default_backend", None)
        if not (self._complaints and default and default.platform == "cpu"):
            return ""
        options = sys.modules["jax"].config.values
        if options.get("jax_platforms") or options.get("jax_platform_name"):
            return ""
        return (
            "jax could not start an accelerator and went on with the CPU, so all figures are the CPU's. "
            f"Set JAX_PLATFORMS=cpu if you mean that. jax said: {self._complaints[0]}"
        )
