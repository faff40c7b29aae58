"""Reads and writes a recipe's keys as texts of the form KEY=VALUE."""

import json
import re
import tomllib

from movielens_assets.common.errors import RecipeError


def spell_value(value: object) -> str:
    """Spell a value as it is typed after KEY=."""
    if value is None:
        return "none"
    if isinstance(value, dict):
        entries = ",".join(f"{toml_key(key)}={_toml(each)}" for key, each in value.items())
        return f"{{{entries}}}"
    return value if isinstance(value, str) else _toml(value)


def toml_key(key: str) -> str:
    """Quote a key of a TOML table, if it needs that."""
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml(key)


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def parse_assignment(assignment: str) -> tuple[str, object]:
    """Split KEY=VALUE. The value is read as TOML if it is that, and otherwise as plain text."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise RecipeError(f"{assignment!r} is not KEY=VALUE.")
    if key in ("extend_encoders", "encoding") or key.startswith("columns."):  # these may look like numbers
        return key, text.strip("\"'")
    if key == "rating_range" and "," in text:
        text = f"[{text.strip('[]()')}]"
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key, text
