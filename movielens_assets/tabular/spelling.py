"""Numbers as people and spreadsheets spell them."""

import re

DECIMAL = re.compile(r"[-+]?([0-9]{1,40}([.,][0-9]{0,40})?|[.,][0-9]{1,40})([eE][-+]?[0-9]{1,3})?")
GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,' ])[0-9]{3}(\1[0-9]{3}){0,6}((?!\1)[.,][0-9]{1,40})?")
# Full-width forms, and typographic minus, apostrophe and spaces. A superscript is no digit, so it stays.
_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x2212: ord("-"), 0x2019: ord("'")}
_ASCII |= dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F, 0x3000], ord(" "))


def as_ascii(text: str) -> str:
    return text if text.isascii() else text.translate(_ASCII).strip()


def plain_number(text: str, point: str | None = None) -> str:
    """Without thousands marks, and with a decimal point. `point` is the file's decimal mark, if known."""
    if (grouped := GROUPED.fullmatch(text)) and grouped[1] != point:
        text = text.replace(grouped[1], "")
    return text.replace(point or ",", ".")
