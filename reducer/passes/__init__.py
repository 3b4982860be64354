"""Passes describe edits: program and evidence in, edits out. They run nothing.

A new pass is one function and one line in a list below.
"""

from collections.abc import Callable, Iterator

from reducer.passes import (
    arguments,
    blocks,
    classes,
    control_flow,
    expressions,
    folding,
    functions,
    hoisting,
    idioms,
    imports,
    namespaces,
    parameters,
    polish,
    pytrees,
    repetition,
    statements,
    synthetic,
    variables,
)
from reducer.program.edit import Edit
from reducer.program.evidence import Evidence
from reducer.program.program import Program

Pass = Callable[[Program, Evidence], Iterator[Edit]]

# Large guesses. All the edits of a group are tried at once, and they may make the program longer.
Cuts = tuple[tuple[Pass, ...], ...]
# These write down no value, so they can be made before the knob is known.
TRIMS: Cuts = (
    (statements.drop_after_culprit, statements.drop_unexecuted, statements.drop_reporting, statements.drop_dead),
    (blocks.run_once, blocks.end_loops),
    (idioms.stop_after_tracing,),
)
FREEZES: Cuts = (
    (synthetic.freeze_settings, synthetic.replace_lookups),
    (hoisting.call_directly,),
    (synthetic.freeze_inputs,),
)

# Guesses at a size that the program does not spell out. One at most is taken, and it may make the program longer.
REVEALING: tuple[Pass, ...] = (repetition.nest_transformations,)

# Rewrites that need no evidence and should change no behaviour, so that many rounds of them can share one trial.
TIDYING: tuple[Pass, ...] = (
    statements.drop_dead,
    statements.drop_annotations,
    statements.drop_unused_targets,
    blocks.unwrap_constant_branches,
    blocks.drop_unread_zipped,
    parameters.drop_unused_parameters,
    parameters.drop_unused_options,
    imports.drop_spare_imports,
    folding.fold,
    folding.spell_out_keywords,
    variables.split_unpacking,
    variables.inline_variables,
    variables.merge_aliases,
    functions.inline_calls,
    pytrees.drop_unread_fields,
)

PASSES: tuple[Pass, ...] = (
    *TIDYING,
    statements.drop_statements,
    statements.drop_culprits_target,
    blocks.unwrap_blocks,
    blocks.simplify_loops,
    blocks.loops_to_comprehensions,
    hoisting.hoist_frames,
    hoisting.call_directly,
    synthetic.replace_by_constants,
    synthetic.replace_lookups,
    expressions.replace_by_parts,
    expressions.replace_by_variables,
    arguments.drop_items,
    arguments.drop_decorators,
    arguments.drop_dimensions,
    variables.move_into_use,
    functions.functions_to_lambdas,
    functions.share_equal_functions,
    functions.drop_forwarding,
    namespaces.dissolve_stateless_classes,
    namespaces.attributes_to_variables,
    imports.plain_imports,
    classes.dissolve_singletons,
    classes.methods_to_functions,
    pytrees.unwrap_fields,
    pytrees.drop_tuple_positions,
    control_flow.unwrap_control_flow,
    control_flow.drop_scanned_inputs,
    repetition.roll_repeats,
    idioms.plain_jit,
    idioms.simpler_calls,
    idioms.one_array_library,
    idioms.shorter_imports,
)

# Last touches, in this order. They make a repro easier to read, and need not make it smaller.
POLISH: tuple[Pass, ...] = (polish.imports_first, idioms.plain_call, polish.share_repeats, polish.blank_unused_names)
