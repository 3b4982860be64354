"""Stand-in for the bills of materials in Quennell Cycleworks' planning database."""

import numpy as np
import scipy.sparse

MODELS, ASSEMBLIES, PARTS = 240, 320, 500


def bill(rng, parents, children, each):
    rows = np.repeat(np.arange(parents), each)
    columns = rng.integers(children, size=rows.size)
    quantity = rng.integers(1, 5, size=rows.size).astype(np.float32)
    return scipy.sparse.coo_array((quantity, (rows, columns)), shape=(parents, children))


def factory(rng):
    return {
        "model_bill": bill(rng, MODELS, ASSEMBLIES, 5),
        "assembly_bill": bill(rng, ASSEMBLIES, PARTS, 4),
        "orders": rng.uniform(5, 40, MODELS).astype(np.float32),
        "price": rng.lognormal(0, 1, PARTS).astype(np.float32),
    }
