"""Opens a source: finds its files, and says what to call it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import xxhash

from movielens_assets.common.errors import SourceError
from movielens_assets.sources import limits
from movielens_assets.sources.demo import demo_files
from movielens_assets.sources.discovery import find_files, find_objects, find_table
from movielens_assets.sources.download import fetch_edition
from movielens_assets.sources.editions import EDITIONS
from movielens_assets.sources.files import SourceFile, SourceFiles
from movielens_assets.sources.locations import DEMO, S3, how_to_hand_in, is_handed_in, paths_of, source_name
from movielens_assets.sources.recognition import recognise
from movielens_assets.sources.streams import SpooledTable

# `simulate` writes a file of this name beside its log.
SIMULATED_NOTE = "simulated.json"


@dataclass(frozen=True, kw_only=True)
class Source(SourceFiles):
    """Holds a source's files, and where they came from.

    Attributes:
        location: The source's identity, as `source_location` gives it.
        name: A short name that is safe for a folder.
        synthetic: Whether the log was generated, and so says nothing about real people.
        paths: The location of each of `ratings`, `movies` and `users` that was given as a path.
        spooled: The parts of each that was given as a table in memory.
    """

    location: str
    name: str
    synthetic: bool
    paths: Mapping[str, str]
    spooled: Mapping[str, tuple[SpooledTable, ...]]

    def reopened(self) -> "Source":
        """Find the source's files again, as they are now. Its spooled tables can't have changed."""
        return open_tables(self.location, self.paths, self.spooled)

    @cached_property
    def label(self) -> str:
        """What the source is, for people. Asking reads a little of the files."""
        if self.synthetic:
            return "demo (synthetic)" if self.paths["ratings"] == DEMO else "simulated log"
        if self.location in EDITIONS:
            return EDITIONS[self.location].title
        return recognise(self.ratings[0], self.movies)

    def signature(self) -> str:
        """Compute a hash that changes when one of the files does, without reading them."""
        files = [file for file in (*self.ratings, self.users, self.movies) if file]
        return xxhash.xxh3_128_hexdigest(ascii([(file.name, file.state()) for file in files]).encode())


def open_source(location: str) -> Source:
    """Find the files at a `source_location`, after downloading them if it names an edition."""
    if is_handed_in(location):
        raise SourceError(how_to_hand_in(location))
    return open_tables(location, paths_of(location), {})


def open_tables(
    location: str, paths: Mapping[str, str], spooled: Mapping[str, tuple[SpooledTable, ...]]
) -> Source:
    """Put a source together from the `paths` of some of its tables, and the `spooled` parts of the others.

    The path of the ratings may be a whole source. Its own users and movies count unless others are given.
    """
    found = SourceFiles(spooled["ratings"]) if "ratings" in spooled else _find_source(paths["ratings"])
    if sum(file.size for file in found.ratings) > limits.RATINGS_BYTES:
        raise SourceError(
            f"{location} holds more than the limit of {limits.RATINGS_BYTES >> 30} GiB of ratings."
        )
    side_tables = {"users": found.users, "movies": found.movies}
    for name in side_tables:
        if name in spooled:
            side_tables[name] = _as_one_table(spooled[name])
        elif name in paths:
            side_tables[name] = find_table(paths[name])
    return Source(
        ratings=found.ratings,
        users=side_tables["users"],
        movies=side_tables["movies"],
        passed_over=found.passed_over,
        location=location,
        name=source_name(location),
        synthetic=paths.get("ratings") == DEMO or SIMULATED_NOTE in found.passed_over,
        paths=paths,
        spooled=spooled,
    )


def _find_source(location: str) -> SourceFiles:
    if location == DEMO:
        files = {name: SourceFile(name, len(data), content=data) for name, data in demo_files().items()}
        return SourceFiles((files["ratings.dat"],), files["users.dat"], files["movies.dat"])
    if location.startswith(S3):
        return find_objects(location)
    return find_files(fetch_edition(location) if location in EDITIONS else Path(location))


def _as_one_table(parts: tuple[SpooledTable, ...]) -> SourceFile:
    if len(parts) == 1:
        return parts[0]
    return SourceFile(str(parts[0].table), sum(part.size for part in parts), parts=parts)
