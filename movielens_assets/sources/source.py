"""Opens a source: finds its files, and says what to call it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import xxhash

from movielens_assets.common.errors import SourceError
from movielens_assets.sources import limits
from movielens_assets.sources.demo import demo_files
from movielens_assets.sources.discovery import find_files, find_objects
from movielens_assets.sources.download import fetch_edition
from movielens_assets.sources.editions import EDITIONS
from movielens_assets.sources.files import SourceFile, SourceFiles
from movielens_assets.sources.locations import DEMO, S3, source_name
from movielens_assets.sources.recognition import recognise

# `simulate` writes a file of this name beside its log.
SIMULATED_NOTE = "simulated.json"


@dataclass(frozen=True, kw_only=True)
class Source(SourceFiles):
    """Holds a source's files, and where they came from.

    Attributes:
        location: The source's identity, as `source_location` gives it.
        name: A short name that is safe for a folder.
        synthetic: Whether the log was generated, and so says nothing about real people.
    """

    location: str
    name: str
    synthetic: bool

    @cached_property
    def label(self) -> str:
        """What the source is, for people. Asking reads a little of the files."""
        if self.synthetic:
            return "demo (synthetic)" if self.location == DEMO else "simulated log"
        if self.location in EDITIONS:
            return EDITIONS[self.location].title
        return recognise(self.ratings[0], self.movies)

    def signature(self) -> str:
        """Compute a hash that changes when one of the files does, without reading them."""
        files = [file for file in (*self.ratings, self.users, self.movies) if file]
        return xxhash.xxh3_128_hexdigest(ascii([(file.name, file.state()) for file in files]).encode())


def open_source(location: str) -> Source:
    """Find the files at a `source_location`, after downloading them if it names an edition."""
    if location == DEMO:
        files = {name: SourceFile(name, len(data), content=data) for name, data in demo_files().items()}
        found = SourceFiles((files["ratings.dat"],), files["users.dat"], files["movies.dat"])
    elif location.startswith(S3):
        found = find_objects(location)
    else:
        found = find_files(fetch_edition(location) if location in EDITIONS else Path(location))
    if sum(file.size for file in found.ratings) > limits.RATINGS_BYTES:
        raise SourceError(
            f"{location} holds more than the limit of {limits.RATINGS_BYTES >> 30} GiB of ratings."
        )
    synthetic = location == DEMO or SIMULATED_NOTE in found.passed_over
    return Source(**vars(found), location=location, name=source_name(location), synthetic=synthetic)
