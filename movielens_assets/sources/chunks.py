"""Cuts a text file into runs of whole lines, and names a line when something in it is wrong."""

import codecs
import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from movielens_assets.errors import SourceError
from movielens_assets.sources import limits
from movielens_assets.sources.files import SourceFile, reading
from movielens_assets.sources.formats import foreign_format
from movielens_assets.text import decoded

CHUNK_BYTES = 8 * limits.MIB
# Accented letters and typographic marks in UTF-8. As Latin-1 these bytes spell nothing.
_UTF8_LETTER = re.compile(rb"\xc3[\x80-\xbf]|\xe2\x80[\x80-\xbf]")


@dataclass(frozen=True)
class Chunk:
    """Whole lines of `file`, from `offset` bytes into its text. The rows begin at `start` in `data`."""

    file: SourceFile
    data: bytes
    offset: int = 0
    start: int = 0

    def error(self, position: int, cause: str) -> SourceError:
        """Counting lines is left until now, because a good file never needs it."""
        line = 1 + _line_ends(self.data[:position])
        remaining, last = self.offset, b""
        pieces = _text_pieces(self.file, CHUNK_BYTES, limits.RATINGS_BYTES)
        while remaining and (piece := next(pieces, None)):
            text = piece[0][:remaining]
            line += _line_ends(last + text) - _line_ends(last)
            remaining, last = remaining - len(text), text[-1:]
        return SourceError(f"{self.file}, line {line}: {cause}")


def chunks(file: SourceFile, size: int, limit: int) -> Iterator[tuple[Chunk, float]]:
    """Runs of about `size` bytes, each with the share of the file read so far."""
    if found := foreign_format(file.head().removeprefix(codecs.BOM_UTF8)):
        raise SourceError(f"{file}: expected a table as text or Parquet, but found {found}.")
    offset, rest = 0, b""
    for piece, share in _text_pieces(file, size, limit):
        if share == 1:
            end = len(piece)
        elif end := _last_line_end(piece, 0, len(piece) - 1):
            end = _outside_quotes(rest, piece, end)
        chunk = Chunk(file, b"".join((rest, memoryview(piece)[:end])), offset)
        rest = piece[end:] if end else rest + piece
        if end:
            _check_line_lengths(chunk)
            yield chunk, share
            offset += len(chunk.data)
        _check_line_lengths(Chunk(file, rest, offset))
    if rest:
        yield Chunk(file, rest, offset), 1.0


def whole_text(file: SourceFile) -> Chunk:
    """All of a users or movies file, as UTF-8."""
    data = b"".join([chunk.data for chunk, _ in chunks(file, CHUNK_BYTES, limits.TABLE_BYTES)])
    if len(data) > limits.TABLE_ROWS and _line_ends(data) > limits.TABLE_ROWS:
        raise SourceError(f"{file} has more than the limit of {limits.TABLE_ROWS:,} lines.")
    if (text := decoded(data)) is None:
        raise SourceError(f"{file} is not text in UTF-8, UTF-16 or Latin-1. Save it as UTF-8.")
    if not data.endswith(text.encode()) and (mixed := _UTF8_LETTER.search(data)):
        cause = "this line is UTF-8 and others are not, so accents would be garbled. Save it all as UTF-8."
        raise Chunk(file, data).error(mixed.start(), cause)
    return Chunk(file, unicodedata.normalize("NFC", text).encode())


def _text_pieces(file: SourceFile, size: int, limit: int) -> Iterator[tuple[bytes, float]]:
    """The file's bytes, with no byte-order mark and with ASCII characters one byte wide."""
    encoding = json.detect_encoding(file.head())
    if encoding == "utf-8":
        yield from file.pieces(size, limit)
        return
    decoder = codecs.getincrementaldecoder(encoding)()
    with reading(file):
        for piece, share in file.pieces(size, limit):
            yield decoder.decode(piece).encode(), share
        decoder.decode(b"", final=True)


def _line_ends(data: bytes) -> int:
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


def _last_line_end(data: bytes, start: int, stop: int) -> int:
    """The position after the last line end that begins before `stop`, or 0."""
    feed = data.rfind(b"\n", start, stop)
    end = 1 + max(feed, data.rfind(b"\r", max(start, feed), stop))
    return end + 1 if end and data[end - 1 : end + 1] == b"\r\n" else end


def _outside_quotes(rest: bytes, piece: bytes, end: int) -> int:
    """Move a cut back to before a quoted field that spans lines. A stray quote leaves the cut where it is."""
    if b'"' not in piece and b'"' not in rest:
        return end
    quotes, earlier = rest.count(b'"') + piece.count(b'"', 0, end), end
    while quotes % 2:
        quote = piece.rfind(b'"', 0, earlier)
        line_start = _last_line_end(piece, 0, max(quote, 0))
        if not line_start or end - line_start > limits.LINE_BYTES:
            return end
        quotes, earlier = quotes - piece.count(b'"', line_start, earlier), line_start
    return earlier


def _check_line_lengths(chunk: Chunk) -> None:
    position = 0
    while len(chunk.data) - position > limits.LINE_BYTES + 1:
        end = _last_line_end(chunk.data, position, position + limits.LINE_BYTES + 1)
        if not end:
            raise chunk.error(
                position, f"the line is longer than the limit of {limits.LINE_BYTES >> 10} KiB."
            )
        position = end
