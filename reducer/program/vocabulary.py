"""The names, strings and numbers that say nothing about whose program it is."""

import re
import string

from reducer.probe.variables import FOR_DEVICES

# A program keeps these names.
ORDINARY_NAMES = frozenset(
    [
        *string.ascii_lowercase,
        *"""
        xs ys x0 y0 dt fn step body cond carry state params grads grad loss loss_fn key keys rng batch model
        layer layers
        init update updates apply out result table index idx mask weights bias scale shape size length branch branches
        mesh sharding inputs outputs logits kernel opt_state train_step n_steps acc total value values args kwargs conv
        slow fast main self cls _ setup tree_flatten tree_flatten_with_keys tree_unflatten
        """.split(),
    ]
)
# What its other names become, by their role. When these run out, the role is numbered.
NAMES_BY_ROLE = {
    "x": "x y z u v w a b c d p q r s t",
    "f": "f g h fn",
    "i": "i j k",
    "n": "n m k depth size",
    "a": "a b c d e",
    # For strings. In a message that quotes one, `a` would read as a word of the message.
    "w": "w b c d e g h j k l m o p q r s t u v",
    "xs": "xs ys zs ws us vs",
    "step": "step body update",
    "body": "body step update",
    "cond": "cond",
    "loss": "loss objective f g",
    "branch": "branch other f g h",
    "carry": "carry state c",
    "model": "model net layer module",
    "Model": "Model Layer Block Module",
    "params": "params weights batch config",
    "state": "state pair parts",
    "index": "index idx i j k",
    "key": "key rng subkey",
    "mask": "mask flag done",
    **{role: role for role in ("slow", "fast", "left", "right", "jnp", "np")},
}
_NEUTRAL_NAMES = ORDINARY_NAMES.union(*map(str.split, NAMES_BY_ROLE.values()))
USUAL_ALIASES = frozenset("jnp np onp jsp jr jrandom jtu js pl nn hk eqx dfx dist tfp pd plt sp mp ft it P PS".split())
# Calls whose keywords name what the program stores in them.
NAMESPACES = frozenset("dict OrderedDict defaultdict Counter SimpleNamespace Namespace FrozenDict ConfigDict".split())

STRING_OPTIONS = frozenset(
    """
    same valid same_lower full constant edge wrap reflect symmetric clip fill drop promise_in_bounds default high
    highest left right cpu gpu tpu cuda true false inf nan float16 float32 float64 bfloat16 tensorfloat32 int8 int16
    int32 int64 uint8 uint16 uint32 uint64 bool complex64 complex128 ij xy linear nearest cubic reduced complete raw
    lower upper scan scan_unrolled sort compare_all threefry2x32 rbg unsafe_rbg __main__
    """.split()
)
_XLA_FLAGS = re.compile(r"( *--xla_(?!dump)\w+(=[\w,.+-]*)?| +\w+_threads=\d+)+ *")
_CONVOLUTION_LAYOUT = re.compile(r"(?!.*(.).*\1)(?:(?=.*N)(?=.*C)[NCHWD\d]+|(?=.*O)(?=.*I)[OIHWD\d]+)")
_SETTING = re.compile(
    rf"XLA_FLAGS|LIBTPU_INIT_ARGS|TF_CPP_MIN_V?LOG_LEVEL|(OMP|MKL|OPENBLAS)_NUM_THREADS|{FOR_DEVICES.pattern}"
)
_SUBSCRIPTS = re.compile(r"([A-Za-z., ]*)(?:->([A-Za-z. ]*))?")
_LETTER = re.compile(r"[a-z]\d{0,3}")

# Significant digits that any number may have, and that a size of the user's may have.
PLAIN_DIGITS, SIZE_DIGITS = 2, 4


def is_neutral(name: str) -> bool:
    """Whether a name is an ordinary one, or one that the tool gives."""
    return name in _NEUTRAL_NAMES or re.sub(r"\d{1,3}$", "", name) in _NEUTRAL_NAMES


def is_letter(word: str) -> bool:
    """`x` or `x2`. Unlike other neutral names, several of them in a string make no phrase."""
    return bool(_LETTER.fullmatch(word))


def is_jax_string(text: str) -> bool:
    """Whether a string is one of the usual ones that JAX itself gives a meaning to."""
    has_a_known_form = _XLA_FLAGS.fullmatch(text) or _CONVOLUTION_LAYOUT.fullmatch(text)
    return text.lower() in STRING_OPTIONS or is_setting(text) or bool(has_a_known_form)


def is_setting(variable: str) -> bool:
    """Whether it is one of those that native code reads, and so no package's Python code names."""
    return bool(_SETTING.fullmatch(variable))


def is_einsum(text: str) -> bool:
    """Whether `einsum` could take it: each of the result's axes is an operand's, and comes once."""
    if not (found := _SUBSCRIPTS.fullmatch(text)):
        return False
    result = re.findall(r"\w", found[2] or "")
    return len(set(result)) == len(result) and set(result) <= set(found[1])


def has_digits(number: complex, most: int) -> bool:
    """Whether it has at most so many significant digits."""
    if isinstance(number, int):
        return len(str(abs(number)).strip("0")) <= most
    return float(f"{abs(number):.{most}g}") == abs(number)


def is_plain(number: complex) -> bool:
    """A round number, or a whole one that is a power of two or a mask of bits."""
    is_binary = isinstance(number, int) and 1 in (number.bit_count(), (number + 1).bit_count())
    return is_binary or has_digits(number, PLAIN_DIGITS)
