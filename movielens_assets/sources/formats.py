"""Names what a file is when it isn't a table, for the message that refuses it."""

import re

_FOREIGN = {
    rb"\s*(?i:<!doctype html|<html|<head|<body|<!--)": "an HTML page, as a failed download leaves",
    rb"\s*<\?xml": "an XML document",
    rb"version https://git-lfs": "a Git LFS pointer; `git lfs pull` fetches the real file",
    rb"\.?[./]*(git)?/annex/objects/": "a git-annex pointer; `git annex get` fetches the real file",
    rb'\s*(\{\s*"|\[\s*[\[{])': "JSON",
    rb"PK\x03\x04.{26}(\[Content_Types\]|_rels/|docProps/|xl/|mimetype)|\xd0\xcf\x11\xe0": (
        "a spreadsheet workbook; save it as CSV"
    ),
    rb"PK\x03\x04": "a zip archive; unpack it, or pass it as the source",
    rb"\x1f\x8b": "gzip data",
    rb"BZh\d1AY": "bzip2 data; unpack it first",
    rb"\xfd7zXZ\x00": "xz data; unpack it first",
    rb"\x28\xb5\x2f\xfd": "Zstandard data; unpack it first",
    rb"7z\xbc\xaf|Rar!|.{257}ustar[\x00 ]": "a 7z, RAR or tar archive; unpack it first",
    rb"ARROW1|SQLite format|%PDF|\x80[\x02-\x05]|\x93NUMPY": "a binary file of another format",
}


def foreign_format(head: bytes) -> str | None:
    """What a file that starts with `head` is, if that is a format which isn't read."""
    return next((name for start, name in _FOREIGN.items() if re.match(start, head, re.DOTALL)), None)
