"""The catalogue of twins: edits of a traced computation that should give the same results for less.

Each file knows one idiom of JAX, and no program. It only describes edits; `costs/experiments.py` measures them and
compares the results. Where several fit, the one that covers most of the cost is tried first, and then in this order.
"""

from __future__ import annotations

from ..costs.messages import Cost
from . import branches, carries, checkpoint, constants, donation, guards, jacobians, mapping, options, rolling, sorting
from .twin import Idiom

CATALOGUE: dict[Cost, tuple[Idiom, ...]] = {
    Cost.RUNNING: (
        mapping.map_for_control_flow,
        carries.read_after_update,
        donation.donate,
        jacobians.jvp_for_a_diagonal,
        jacobians.other_mode,
        options.other_value,
        options.sibling,
        options.sorted_indices,
        sorting.top_k_for_a_sort,
        guards.cond_for_where,
        guards.rarer_callback,
        options.unroll,
    ),
    Cost.MEMORY: (
        mapping.map_for_control_flow,
        checkpoint.checkpoint_a_loop,
        jacobians.jvp_for_a_diagonal,
        jacobians.other_mode,
        options.other_value,
        options.sibling,
        mapping.map_in_batches,
        donation.donate,
        rolling.scan_for_rounds_at_once,
    ),
    # `rolling.scan_for_a_loop` joins these once a loop is found.
    Cost.COMPILING: (constants.as_arguments, branches.select_for_switch, options.other_value),
}
