"""Words that say nothing about whose program it is."""

import re
import string

ORDINARY_NAMES = frozenset(
    [
        *string.ascii_lowercase,
        *"""
        xs ys x0 y0 dt fn step body cond carry state params grads grad loss loss_fn key keys rng batch model
        layer layers
        init update updates apply out result table index idx mask weights bias scale shape size length branch branches
        mesh sharding inputs outputs logits kernel opt_state train_step n_steps acc total value values args kwargs conv
        slow fast main
        """.split(),
    ]
)

STRING_OPTIONS = frozenset(
    """
    same valid same_lower full constant edge wrap reflect clip fill drop promise_in_bounds default high highest left
    right cpu gpu tpu cuda true false float16 float32 float64 bfloat16 int8 int16 int32 int64 uint8 uint32 bool
    complex64 complex128 ij xy linear nearest cubic reduced complete lower upper scan sort data model batch __main__
    """.split()
)
_OPTION_PATTERNS = re.compile(
    r"""
      \d* | (jax_|JAX_|XLA_|LIBTPU_)\w+
    | (\ ?--xla_\w+(=(true|false|\d+))?)+            # flags, without paths
    | [NCHWDOI]{3,5}                                 # convolution layouts
    | [a-z.]{0,4}(,\ ?[a-z.]{0,4})*\ ?->\ ?[a-z.]{0,4}   # einsum
    """,
    re.VERBOSE,
)


def is_jax_string(text: str) -> bool:
    """Whether a string is one that JAX itself gives a meaning to."""
    return text.lower() in STRING_OPTIONS or bool(_OPTION_PATTERNS.fullmatch(text))
