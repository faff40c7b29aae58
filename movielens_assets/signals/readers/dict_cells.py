"""This module reads the numbers in a printed dict, such as older RLlib's `info`, without evaluating it."""

import ast
import math
import re
from typing import Any

_NAMED_NUMBERS = {
    "nan": math.nan,
    "NaN": math.nan,
    "inf": math.inf,
    "Infinity": math.inf,
    "true": 1.0,
    "false": 0.0,
}
_PRINTED_OBJECT = re.compile(r"<\w[^<>]*>")


def _value_of(node: ast.expr) -> Any:
    """Return the dict or the float that a node spells, or None for anything else.

    `ast.literal_eval` would refuse a whole cell because of one `nan` or `array(...)`.
    """
    match node:
        case ast.Dict(keys, values):
            pairs = zip(keys, values, strict=True)
            return {str(key.value): _value_of(value) for key, value in pairs if isinstance(key, ast.Constant)}
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.UnaryOp(ast.USub(), operand):
            magnitude = _value_of(operand)
            return -magnitude if isinstance(magnitude, float) else None
        case ast.Call(args=[wrapped]):  # This is a number such as np.float32(0.5) or tensor(0.5).
            return _value_of(wrapped)
        case ast.Name(word):
            return _NAMED_NUMBERS.get(word)
    return None


def parse_dict(cell: str) -> dict[str, Any] | None:
    """Return the dict that is printed in a cell, or None if the cell doesn't hold a whole one."""
    if not cell.startswith("{"):
        return None
    # A printed object, such as <Policy at 0x7f>, isn't valid Python.
    source = _PRINTED_OBJECT.sub("None", cell)
    try:
        found = _value_of(ast.parse(source, mode="eval").body)
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
        return None
    return found if isinstance(found, dict) else None
