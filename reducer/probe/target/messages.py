"""What the tool tells the probe about a target. Both sides import it, so this file needs nothing but Python."""

from __future__ import annotations

from dataclasses import dataclass

# A computation is run only if, with the arrays that are alive, it fits in so many bytes of this machine's memory.
# Like the limits on work, it is fixed, so that the same computations are left out on a laptop and in CI.
ROOM_TO_RUN = 2e9
# Without the first, libtpu asks a cloud's metadata server. Without the second, only one trial at a time can load it.
FOR_TPU = {"TPU_SKIP_MDS_QUERY": "1", "ALLOW_MULTIPLE_LIBTPU_LOAD": "true"}


@dataclass(frozen=True)
class Target:
    name: str
    """As it is given to `--target`, but never a path."""
    platform: str
    """`cuda` or `tpu`."""
    topology: str
    """In the platform's own notation."""
    description: str = ""
    """Of a GPU: XLA's `GpuTargetConfigProto`, as text."""
    packages: str = ""
    """A folder with the compiler's packages, if the environment lacks them."""
