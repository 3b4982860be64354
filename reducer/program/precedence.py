"""Where an expression needs parentheses."""

import re

from reducer.program.size import TOKEN
from reducer.program.syntax import Node

(
    BARE,
    TUPLE,
    LAMBDA,
    CONDITIONAL,
    OR,
    AND,
    NOT,
    COMPARE,
    BIT_OR,
    BIT_XOR,
    BIT_AND,
    SHIFT,
    SUM,
    PRODUCT,
    SIGN,
    POWER,
    ATOM,
) = range(17)
OPERATORS = {
    **dict.fromkeys(("yield", ":=", "for"), BARE),
    **dict.fromkeys(("<", ">", "<=", ">=", "==", "!=", "in", "is"), COMPARE),
    **dict.fromkeys(("*", "/", "//", "%", "@"), PRODUCT),
    **{",": TUPLE, "lambda": LAMBDA, "if": CONDITIONAL, "else": CONDITIONAL, "or": OR, "and": AND, "not": NOT},
    **{"|": BIT_OR, "^": BIT_XOR, "&": BIT_AND, "<<": SHIFT, ">>": SHIFT, "+": SUM, "-": SUM, "~": SIGN},
    **{"**": POWER, "await": POWER},
}
TAKE_BARE_TUPLES = ("Assign", "AugAssign", "Return", "Expr", "For")


def precedence(text: str) -> int:
    """That of the loosest operator outside any bracket."""
    loosest, depth, after_operand, in_parameters = ATOM, 0, False, False
    for found in TOKEN.finditer(text):
        token = found[0]
        depth += (token in "([{") - (token in ")]}")
        if depth == 0 and token in OPERATORS and not in_parameters:
            loosest = min(loosest, SIGN if token in "+-" and not after_operand else OPERATORS[token])
        if depth == 0 and token in ("lambda", ":"):
            in_parameters = token == "lambda"
        after_operand = token not in OPERATORS
    return loosest


def required(node: Node) -> int:
    """The loosest expression that can stand in a node's place without parentheses."""
    parent, kind = node.parent, node.parent.kind
    if node.role == "func" or kind in ("Attribute", "Subscript", "Await") and node.role in ("value", "expression"):
        return ATOM
    if kind in ("BinaryOperation", "BooleanOperation"):
        level = OPERATORS[node.source[parent["left"].outer[1] : parent["right"].outer[0]].strip()]
        if level == POWER:
            return ATOM if node.role == "left" else SIGN
        return level + (node.role == "right")
    if kind == "UnaryOperation":
        return NOT if parent.value == "Not" else SIGN
    if kind in ("Comparison", "StarredElement", "StarredDictElement"):
        return BIT_OR
    if kind in ("IfExp", "CompIf") or kind == "CompFor" and node.role == "iter":
        return OR
    return TUPLE if kind in (*TAKE_BARE_TUPLES, "CompFor") else LAMBDA


def fitted(text: str, node: Node) -> str:
    """The text as it must be written in the node's place. Tuples always get parentheses, as in canonical form."""
    dotted_number = node.parent.kind == "Attribute" and re.fullmatch(r"[\d_]+", text)
    return f"({text})" if dotted_number or precedence(text) < max(required(node), LAMBDA) else text


def atom(text: str) -> str:
    """Fit to be called, indexed or dotted."""
    return text if precedence(text) == ATOM and not text.isdecimal() else f"({text})"


def argument(text: str) -> str:
    return text if precedence(text) >= LAMBDA else f"({text})"
