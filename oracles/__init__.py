"""What "still slow" means: measurements in, verdict out.

The names below are the plugin API; docs/plugins.md shows how to use them. The submodules are internal.
"""

from oracles.api import Needs, Oracle, Verdict
from oracles.measurement import Call, Computation, Measurement, Sides

__all__ = ["Call", "Computation", "Measurement", "Needs", "Oracle", "Sides", "Verdict"]
