"""Recognises numbers as people and spreadsheets spell them."""

import re

# A number with a decimal point or comma, such as `3,5` or `1.5e-3`.
DECIMAL = re.compile(r"[-+]?([0-9]{1,40}([.,][0-9]{0,40})?|[.,][0-9]{1,40})([eE][-+]?[0-9]{1,3})?")
# A number whose thousands are set off by a mark, such as `1,200.5`. The first group is that mark.
GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,' ])[0-9]{3}(\1[0-9]{3}){0,6}((?!\1)[.,][0-9]{1,40})?")

# Unicode's own normalisation would also turn a superscript into a digit, so these are listed instead.
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_TYPOGRAPHIC = {0x2212: ord("-"), 0x2019: ord("'")}
_SPACES = dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F, 0x3000], ord(" "))
_TO_ASCII = _FULL_WIDTH | _TYPOGRAPHIC | _SPACES


def as_ascii(text: str) -> str:
    """Replace full-width characters, and the typographic minus, apostrophe and spaces, by plain ones."""
    return text if text.isascii() else text.translate(_TO_ASCII).strip()


def plain_number(text: str, point: str | None = None) -> str:
    """Respell a number without thousands marks, and with a decimal point.

    Args:
        text: The number as the file has it.
        point: The file's decimal mark. If it is unknown, the mark in `1,200` is taken to set off thousands.
    """
    grouped = GROUPED.fullmatch(text)
    if grouped and grouped[1] != point:
        text = text.replace(grouped[1], "")
    return text.replace(point or ",", ".")
