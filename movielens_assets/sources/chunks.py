"""Cuts a text file into runs of whole lines, and names a line when something in it is wrong."""

import codecs
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from movielens_assets.common.errors import SourceError
from movielens_assets.common.text import decoded
from movielens_assets.sources import limits
from movielens_assets.sources.files import CellError, SourceFile, UnsplittableError, reading
from movielens_assets.sources.formats import foreign_format
from movielens_assets.tabular.delimited import Convert, T, read_rows
from movielens_assets.tabular.lines import last_line_end, outside_quotes
from movielens_assets.tabular.rows import BadLineError, OpenQuoteError, TextLayout

CHUNK_BYTES = 8 * limits.MIB
# Accented letters and typographic marks in UTF-8. As Latin-1 these bytes spell nothing.
_UTF8_LETTER = re.compile(rb"\xc3[\x80-\xbf]|\xe2\x80[\x80-\xbf]")
# A word of nothing but accented letters is Cyrillic, Greek or the like in a one-byte encoding.
_OTHER_ALPHABET = re.compile(rb"[\xc0-\xff]{4,}|(?<![A-Za-z])[\xc0-\xff]{3}(?![A-Za-z])")


@dataclass(frozen=True)
class Chunk:
    """Whole lines of `file`, from `offset` bytes into its text. The rows begin at `start` in `data`."""

    file: SourceFile
    data: bytes
    offset: int = 0
    start: int = 0

    def read(
        self,
        layout: TextLayout,
        convert: Convert[T],
        types: Mapping[str, pa.DataType],
        on_trial: Sequence[str] = (),
    ) -> list[T]:
        """Faults in the columns `on_trial` get no line, which takes reading all that comes before."""
        try:
            return list(read_rows(self.data, self.start, layout, convert, types))
        except BadLineError as error:
            if self.file.span and isinstance(error, OpenQuoteError):  # the piece may end inside a cell
                raise UnsplittableError(self.file.name) from None
            if error.column in on_trial:
                raise CellError(str(error), error.column) from None
            raise self.error(error.position, str(error), error.column) from None

    def as_utf8(self) -> "Chunk":
        """The same lines in UTF-8, and in Unicode's composed form."""
        rows = self.data[self.start :]
        if rows.isascii():
            return self
        advice = "Save it as UTF-8, or name its codec, as in --set encoding=cp1251."
        if (text := decoded(rows)) is None:
            raise SourceError(f"{self.file} is not text in UTF-8, UTF-16 or Latin-1. {advice}")
        if not rows.endswith(text.encode()):
            if mixed := _UTF8_LETTER.search(self.data, self.start):
                cause = "this line is UTF-8 and others are not, so accents would be garbled"
                raise self.error(mixed.start(), f"{cause}. Save it all as UTF-8.")
            if word := _OTHER_ALPHABET.search(self.data, self.start):
                raise self.error(
                    word.start(), f"as Latin-1 this reads {word[0].decode('latin-1')!r}. {advice}"
                )
        return replace(self, data=self.data[: self.start] + unicodedata.normalize("NFC", text).encode())

    def error(self, position: int, cause: str, column: str | None = None) -> CellError:
        """Counting lines is left until now, because a good file never needs it."""
        line = 1 + _lines_within(self.file, self.offset) + _line_ends(self.data[:position])
        if span := self.file.span:
            line += _lines_within(replace(self.file, span=range(span.start)), span.start)
        return CellError(f"{self.file}, line {line}: {cause}", column)


def chunks(file: SourceFile, size: int, limit: int) -> Iterator[tuple[Chunk, float]]:
    """Runs of about `size` bytes, each with the share of the file read so far."""
    if found := foreign_format(file.head().removeprefix(codecs.BOM_UTF8)):
        raise SourceError(f"{file}: expected a table as text or Parquet, but found {found}.")
    offset, rest = 0, b""
    for text, share in _text_stream(file, size, limit):
        if share == 1:
            end = len(text)
        elif end := last_line_end(text, 0, len(text) - 1):
            quotes = rest.count(b'"') + (text.count(b'"', 0, end) if b'"' in text else 0)
            end = outside_quotes(text, end, end - limits.LINE_BYTES, quotes)
        chunk = Chunk(file, b"".join((rest, memoryview(text)[:end])), offset)
        rest = text[end:] if end else rest + text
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
    return Chunk(file, data).as_utf8()


def _text_stream(file: SourceFile, size: int, limit: int) -> Iterator[tuple[bytes, float]]:
    """The file's bytes, with no byte-order mark and with ASCII characters one byte wide."""
    encoding = json.detect_encoding(file.head())
    if encoding == "utf-8" and file.encoding is None:
        yield from file.stream(size, limit)
        return
    decoder = codecs.getincrementaldecoder((encoding == "utf-8" and file.encoding) or encoding)()
    with reading(file):
        for data, share in file.stream(size, limit):
            yield decoder.decode(data).encode(), share
        decoder.decode(b"", final=True)


def _lines_within(file: SourceFile, size: int) -> int:
    """How many lines end in the first `size` bytes of its text."""
    lines, last = 0, b""
    stream = _text_stream(file, CHUNK_BYTES, limits.RATINGS_BYTES)
    while size and (read := next(stream, None)):
        text = read[0][:size]
        lines += _line_ends(last + text) - _line_ends(last)
        size, last = size - len(text), text[-1:]
    return lines


def _line_ends(data: bytes) -> int:
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


def _check_line_lengths(chunk: Chunk) -> None:
    position = 0
    while len(chunk.data) - position > limits.LINE_BYTES + 1:
        end = last_line_end(chunk.data, position, position + limits.LINE_BYTES + 1)
        if not end:
            raise chunk.error(
                position, f"the line is longer than the limit of {limits.LINE_BYTES >> 10} KiB."
            )
        position = end
