"""Pieces of a source's ratings: whole files, and parts of large ones, which any machine can read alone."""

import json
from dataclasses import dataclass, replace

from movielens_assets.config.log_schema import LogSchema
from movielens_assets.sources import limits
from movielens_assets.sources.files import SourceFile, UnsplittableError
from movielens_assets.sources.parquet import is_parquet

PIECE_BYTES = 64 * limits.MIB


@dataclass(frozen=True)
class Piece:
    """A file, or its lines from the first line end in `span` to the first one after it."""

    position: int  # of the file, among the source's
    file: SourceFile
    span: range | None = None

    @property
    def is_large(self) -> bool:
        """Whether it is read whole, and may well unpack to more than a piece of plain text."""
        file = self.file
        if self.span or file.size <= PIECE_BYTES // 4:
            return False
        return file.size > PIECE_BYTES or not _is_plain(file)

    def lines(self) -> SourceFile:
        if self.span is None:
            return self.file
        return replace(self.file, span=range(self._cut(self.span.start), self._cut(self.span.stop)))

    def _cut(self, offset: int) -> int:
        if offset == 0 or offset >= self.file.size:
            return min(offset, self.file.size)
        following = self.file.stored_bytes(offset, limits.LINE_BYTES)
        if b"\n" not in following and len(following) == limits.LINE_BYTES:
            raise UnsplittableError(self.file.name)
        return offset + (following.find(b"\n") + 1 or len(following))


def pieces_of(position: int, file: SourceFile, schema: LogSchema) -> list[Piece]:
    """Cut at fixed offsets, so that a file which grows at its end keeps its earlier pieces."""
    if file.size <= PIECE_BYTES or schema.encoding or not _is_plain(file):
        return [Piece(position, file)]
    starts = range(0, file.size, PIECE_BYTES)
    return [Piece(position, file, range(start, start + PIECE_BYTES)) for start in starts]


def _is_plain(file: SourceFile) -> bool:
    if file.member or is_parquet(file):
        return False
    head = file.head()
    return json.detect_encoding(head).startswith("utf-8") and head == file.stored_bytes(0, len(head))
