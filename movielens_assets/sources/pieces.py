"""Cuts a source's ratings into pieces that any machine can read alone: files, or parts of large ones."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from movielens_assets.config.log_schema import LogSchema
from movielens_assets.sources import limits
from movielens_assets.sources.files import SourceFile, UnsplittableError
from movielens_assets.sources.formats import is_parquet
from movielens_assets.sources.streams import SpooledTable

PIECE_BYTES = 64 * limits.MIB
# Small files are read together, in full batches of the first size. Those left over may fill smaller ones.
BATCH_SIZES = (32, 8)


@dataclass(frozen=True)
class Piece:
    """Names a whole file, or some of its lines.

    Attributes:
        position: The file's position among the source's ratings files.
        file: The file.
        span: A range of bytes. The piece runs from the first line end in it to the first one after it.
            In a spooled table, it is a range of batches.
    """

    position: int
    file: SourceFile
    span: range | None = None

    @property
    def is_large(self) -> bool:
        """Whether it is a whole file that may well unpack to more than a piece of plain text."""
        if self.span or self.file.size <= PIECE_BYTES // 4:
            return False
        return self.file.size > PIECE_BYTES or not _is_plain_text(self.file)

    def lines(self) -> SourceFile:
        """Return the file, limited to this piece's whole lines."""
        if self.span is None:
            return self.file
        if isinstance(self.file, SpooledTable):
            return replace(self.file, span=self.span)
        start = self._next_line_start(self.span.start)
        stop = self._next_line_start(self.span.stop)
        return replace(self.file, span=range(start, stop))

    def _next_line_start(self, offset: int) -> int:
        if offset == 0 or offset >= self.file.size:
            return min(offset, self.file.size)
        following = self.file.stored_bytes(offset, limits.LINE_BYTES)
        if b"\n" in following:
            return offset + following.index(b"\n") + 1
        if len(following) == limits.LINE_BYTES:  # lines may end in carriage returns alone
            raise UnsplittableError(self.file.name)
        return offset + len(following)


def pieces_of(position: int, file: SourceFile, schema: LogSchema) -> list[Piece]:
    """Cut a file at fixed offsets, so that it keeps its earlier pieces when it grows at its end."""
    if isinstance(file, SpooledTable) and file.size > PIECE_BYTES:
        return [Piece(position, file, span) for span in file.spans(PIECE_BYTES)]
    if file.size <= PIECE_BYTES or schema.encoding or not _is_plain_text(file):
        return [Piece(position, file)]
    starts = range(0, file.size, PIECE_BYTES)
    return [Piece(position, file, range(start, start + PIECE_BYTES)) for start in starts]


@dataclass
class Batcher:
    """Gathers consecutive small files into batches, each of which is sorted and stored as one.

    A year of daily partitions gives 17 batches.

    Attributes:
        starts: The names of the files that have begun a full batch, in this build or an earlier one. No batch
            runs across one. So when the oldest file is removed, the later batches stay as they were stored.
    """

    starts: set[str]

    def batches_of(self, pieces: Sequence[Piece]) -> list[Sequence[Piece]]:
        """Cut the pieces into batches. One that fits in none, as in a log of few files, is its own."""
        full_size = BATCH_SIZES[0]
        sizes = BATCH_SIZES if len(pieces) >= full_size else ()
        batches = []
        first = 0
        while first < len(pieces):
            size = next((size for size in sizes if self._is_batch(pieces[first : first + size], size)), 1)
            batches.append(pieces[first : first + size])
            if size == full_size:
                self.starts.add(pieces[first].file.name)
            first += size
        return batches

    def _is_batch(self, pieces: Sequence[Piece], size: int) -> bool:
        """Say whether these are `size` whole files in a row, which together are no larger than a piece."""
        if len(pieces) < size or pieces[-1].position - pieces[0].position != size - 1:
            return False
        if any(piece.file.name in self.starts for piece in pieces[1:]):
            return False
        if sum(piece.file.size for piece in pieces) > PIECE_BYTES:
            return False
        return not any(piece.span or piece.is_large for piece in pieces)


def _is_plain_text(file: SourceFile) -> bool:
    """Say whether a file is uncompressed text with one-byte line ends, which can be read from any line."""
    if isinstance(file, SpooledTable) or file.member or is_parquet(file):
        return False
    head = file.head()
    return json.detect_encoding(head).startswith("utf-8") and head == file.stored_bytes(0, len(head))
