"""Tells a file's format from its first bytes, whatever its name."""

import codecs
import json
import re

from movielens_assets.common.errors import SourceError
from movielens_assets.sources.files import SourceFile

PASS_A_TABLE = "pass the table to `build` in Python"

# How each format that isn't read starts, and what to tell the user about it.
_FOREIGN = {
    rb"\s*(?i:<!doctype html|<html|<head|<body|<!--)": "an HTML page, as a failed download leaves",
    rb"\s*<\?xml": "an XML document",
    rb"version https://git-lfs": "a Git LFS pointer; `git lfs pull` fetches the real file",
    rb"\.?[./]*(git)?/annex/objects/": "a git-annex pointer; `git annex get` fetches the real file",
    rb'\s*(\{\s*[\r\n]\s*"|\[\s*[\[{])': "a JSON document; save it as JSON Lines, with one object a line",
    rb"PK\x03\x04.{26}(\[Content_Types\]|_rels/|docProps/|xl/|mimetype)|\xd0\xcf\x11\xe0": (
        "a spreadsheet workbook; save it as CSV"
    ),
    rb"PK\x03\x04": "a zip archive; unpack it, or pass it as the source",
    rb"\x1f\x8b": "gzip data; unpack it first",
    rb"BZh\d1AY": "bzip2 data; unpack it first",
    rb"\x28\xb5\x2f\xfd": "Zstandard data; unpack it first",
    rb"\xfd7zXZ\x00": "xz data; unpack it first",
    rb"7z\xbc\xaf|Rar!|.{257}ustar[\x00 ]": "a 7z, RAR or tar archive; unpack it first",
    rb"SQLite format 3\x00": f"a SQLite database; query it, and {PASS_A_TABLE}",
    rb".{8}DUCK..\x00\x00": f"a DuckDB database; query it, and {PASS_A_TABLE}",
    rb"ARROW1|ORC[\x00-\x1f]|Obj\x01": f"an Arrow, ORC or Avro file; read it, and {PASS_A_TABLE}",
    rb"%PDF|\x80[\x02-\x05]|\x93NUMPY": "a binary file of another format",
}


def is_parquet(file: SourceFile) -> bool:
    """Say whether a file is Parquet, perhaps compressed as a whole."""
    return file.head().startswith(b"PAR1")


def is_json_lines(file: SourceFile) -> bool:
    """Say whether a file starts with a JSON object that isn't spread over lines, after any comments."""
    head = file.head()
    text = head.decode(json.detect_encoding(head), errors="ignore")
    return re.match(r'\s*((# |```).*\n\s*)*\{[ \t]*"', text) is not None


def foreign_format(head: bytes) -> str | None:
    """Describe the format of a file that starts with these bytes, if it is one that isn't read."""
    for start, description in _FOREIGN.items():
        if re.match(start, head, re.DOTALL):
            return description
    return None


def refuse_foreign_format(file: SourceFile) -> None:
    """Raise a SourceError that says what the file is, if its format isn't read."""
    found = foreign_format(file.head().removeprefix(codecs.BOM_UTF8))
    if found:
        raise SourceError(f"{file}: expected a table as text or Parquet, but found {found}.")
