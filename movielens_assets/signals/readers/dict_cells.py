"""The numbers in cells that hold a printed dict, as older RLlib's `info` does. Nothing is evaluated."""

import ast
import re
from typing import Any

_WORDS = {"inf": float("inf"), "Infinity": float("inf"), "true": 1.0, "false": 0.0}
_OBJECT = re.compile(r"<\w[^<>]*>")


def _value(node: ast.expr) -> Any:
    """`ast.literal_eval` would refuse a whole cell for one `nan` or `array(...)`."""
    match node:
        case ast.Dict(keys, values):
            pairs = zip(keys, values, strict=True)
            return {str(key.value): _value(value) for key, value in pairs if isinstance(key, ast.Constant)}
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.UnaryOp(ast.USub(), operand) if isinstance(size := _value(operand), float):
            return -size
        case ast.Call(args=[wrapped]):  # np.float32(0.5), tensor(0.5)
            return _value(wrapped)
        case ast.Name(word):
            return _WORDS.get(word)
    return None


def dict_in(cell: str) -> dict[str, Any] | None:
    if not cell.startswith("{"):
        return None
    try:
        # A printed object, such as <Policy at 0x7f>, is no Python.
        found = _value(ast.parse(_OBJECT.sub("None", cell), mode="eval").body)
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
        return None
    return found if isinstance(found, dict) else None
