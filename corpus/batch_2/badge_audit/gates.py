"""Stand-in for the lift-gate logs of the Pellacrest ski area."""

import numpy as np

SCANS, PASSES, WITHDRAWN, SIGNALS = 160_000, 900_000, 7_000, 24


def withdrawn_passes(rng):
    return rng.choice(PASSES, WITHDRAWN, replace=False).astype(np.int32)


def day_of_scans(rng):
    return {
        "pass_number": rng.integers(PASSES, size=SCANS, dtype=np.int32),
        "lift": rng.integers(31, size=SCANS, dtype=np.int32),
        "signals": rng.standard_normal((SCANS, SIGNALS), dtype=np.float32),
    }
