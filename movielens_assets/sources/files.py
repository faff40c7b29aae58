import io
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import xxhash


@dataclass(frozen=True)
class SourceFile:
    name: str
    size: int
    path: Path | None = None
    content: bytes = b""

    def open(self) -> BinaryIO:
        return self.path.open("rb") if self.path else io.BytesIO(self.content)

    def digest(self) -> str:
        digest = xxhash.xxh3_128()
        with self.open() as stream:
            while chunk := stream.read(1 << 20):
                digest.update(chunk)
        return digest.hexdigest()
