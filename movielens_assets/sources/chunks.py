"""Cuts a text file into chunks of whole lines, and names a line when something in it is wrong."""

import codecs
import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace

from movielens_assets.common.errors import SourceError
from movielens_assets.common.hints import Hint, set_keys
from movielens_assets.common.text import decoded
from movielens_assets.sources import limits
from movielens_assets.sources.files import CellError, SourceFile, reading
from movielens_assets.sources.formats import refuse_foreign_format
from movielens_assets.tabular.lines import last_line_end, outside_quotes

CHUNK_BYTES = 8 * limits.MIB
# These are accented letters and typographic marks in UTF-8. As Latin-1 they spell nothing.
_UTF8_LETTER = re.compile(rb"\xc3[\x80-\xbf]|\xe2\x80[\x80-\xbf]")
# A word of nothing but accented letters is Cyrillic, Greek or the like in a one-byte encoding.
_OTHER_ALPHABET = re.compile(rb"[\xc0-\xff]{4,}|(?<![A-Za-z])[\xc0-\xff]{3}(?![A-Za-z])")
_NAME_THE_ENCODING = set_keys("Save it as UTF-8, or name its encoding", "encoding=cp1251")


@dataclass(frozen=True)
class Chunk:
    """Holds whole lines of a file.

    Attributes:
        file: The file, or the span of it that is being read.
        data: The lines.
        offset: How many bytes of that text come before them.
        start: Where in `data` the rows begin, which is after any header.
    """

    file: SourceFile
    data: bytes
    offset: int = 0
    start: int = 0

    def as_utf8(self) -> "Chunk":
        """Return the same rows in UTF-8, and in Unicode's composed form."""
        rows = self.data[self.start :]
        if rows.isascii():
            return self
        text = decoded(rows)
        if text is None:
            raise SourceError(f"{self.file} is not text in UTF-8, UTF-16 or Latin-1.", _NAME_THE_ENCODING)
        was_utf8 = rows.endswith(text.encode())
        if not was_utf8:
            self._refuse_garbled_latin1()
        return replace(self, data=self.data[: self.start] + unicodedata.normalize("NFC", text).encode())

    def error(self, position: int, cause: str, *hints: Hint, column: str | None = None) -> CellError:
        """Make the error for the line at a byte position in `data`."""
        # Lines are counted only now, because a good file never needs that.
        line = 1 + _count_lines_before(self.file, self.offset) + count_line_ends(self.data[:position])
        if span := self.file.span:
            line += _count_lines_before(replace(self.file, span=range(span.start)), span.start)
        return CellError(f"{self.file.name}, line {line}: {cause}", *hints, column=column)

    def _refuse_garbled_latin1(self) -> None:
        """Refuse rows that would be nonsense as Latin-1, which takes any bytes."""
        if letter := _UTF8_LETTER.search(self.data, self.start):
            cause = (
                "this line is UTF-8 and others are not, so accents would be garbled. Save it all as UTF-8."
            )
            raise self.error(letter.start(), cause)
        if word := _OTHER_ALPHABET.search(self.data, self.start):
            cause = f"as Latin-1 this reads {word[0].decode('latin-1')!r}."
            raise self.error(word.start(), cause, _NAME_THE_ENCODING)


def chunks(file: SourceFile, size: int, limit: int) -> Iterator[tuple[Chunk, float]]:
    """Yield chunks of about `size` bytes, each with the share of the file that has been read.

    A file whose text is longer than `limit` bytes is refused.
    """
    refuse_foreign_format(file)
    offset = 0
    unfinished = b""  # the start of a row that the next read completes
    for text, share in _text_stream(file, size, limit):
        end = len(text) if share == 1 else _end_of_whole_rows(unfinished, text)
        if end:
            chunk = Chunk(file, b"".join((unfinished, memoryview(text)[:end])), offset)
            _refuse_long_lines(chunk)
            yield chunk, share
            offset += len(chunk.data)
            unfinished = text[end:]
        else:
            unfinished += text
        _refuse_long_lines(Chunk(file, unfinished, offset))
    if unfinished:
        yield Chunk(file, unfinished, offset), 1.0


def whole_text(file: SourceFile) -> Chunk:
    """Read all of a users or movies file as one chunk of UTF-8."""
    data = b"".join([chunk.data for chunk, _ in chunks(file, CHUNK_BYTES, limits.TABLE_BYTES)])
    if len(data) > limits.TABLE_ROWS and count_line_ends(data) > limits.TABLE_ROWS:
        raise SourceError(f"{file} has more than the limit of {limits.TABLE_ROWS:,} lines.")
    return Chunk(file, data).as_utf8()


def count_line_ends(data: bytes) -> int:
    """Count the line ends of any convention."""
    if b"\r" not in data:  # searching is many times faster than counting
        return data.count(b"\n")
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


def _end_of_whole_rows(unfinished: bytes, text: bytes) -> int:
    """Find where the last whole row of `text` ends. It is 0 if none does."""
    # A carriage return at the very end may be half of a line end.
    end = last_line_end(text, 0, len(text) - 1)
    if not end:
        return 0
    quotes = unfinished.count(b'"')
    if b'"' in text:  # searching is many times faster than counting
        quotes += text.count(b'"', 0, end)
    return outside_quotes(text, end, end - limits.LINE_BYTES, quotes)


def _text_stream(file: SourceFile, size: int, limit: int) -> Iterator[tuple[bytes, float]]:
    """Yield the file's bytes, with no byte-order mark and with ASCII characters one byte wide."""
    encoding: str = json.detect_encoding(file.head())
    if encoding == "utf-8":  # this is also the answer for any file without a byte-order mark
        if file.encoding is None:
            yield from file.stream(size, limit)
            return
        encoding = file.encoding
    decoder = codecs.getincrementaldecoder(encoding)()
    with reading(file):
        for data, share in file.stream(size, limit):
            yield decoder.decode(data).encode(), share
        decoder.decode(b"", final=True)


def _count_lines_before(file: SourceFile, offset: int) -> int:
    """Count the lines that end in the first `offset` bytes of the file's text."""
    if offset == 0:
        return 0
    count = 0
    last_byte = b""  # a line end may lie across two reads
    for text, _ in _text_stream(file, CHUNK_BYTES, limits.RATINGS_BYTES):
        text = text[:offset]
        count += count_line_ends(last_byte + text) - count_line_ends(last_byte)
        last_byte = text[-1:]
        offset -= len(text)
        if offset == 0:
            break
    return count


def _refuse_long_lines(chunk: Chunk) -> None:
    position = 0
    while len(chunk.data) - position > limits.LINE_BYTES + 1:
        end = last_line_end(chunk.data, position, position + limits.LINE_BYTES + 1)
        if not end:
            raise chunk.error(
                position, f"the line is longer than the limit of {limits.LINE_BYTES >> 10} KiB."
            )
        position = end
