from dataclasses import dataclass
from pathlib import Path

import xxhash

from movielens_assets.errors import SourceError
from movielens_assets.sources.demo import demo_files
from movielens_assets.sources.files import SourceFile
from movielens_assets.sources.locations import DEMO, source_name, what_a_source_is


@dataclass(frozen=True)
class Source:
    location: str
    name: str
    label: str
    synthetic: bool
    ratings: tuple[SourceFile, ...]
    users: SourceFile | None
    movies: SourceFile | None

    def signature(self) -> str:
        files = [file for file in (*self.ratings, self.users, self.movies) if file]
        stats = [(f.name, f.size, f.path.stat().st_ctime_ns if f.path else f.digest()) for f in files]
        return xxhash.xxh3_128_hexdigest(repr(stats).encode())


def open_source(location: str) -> Source:
    path = Path(location)
    if location == DEMO:
        files = [SourceFile(name, len(data), content=data) for name, data in demo_files().items()]
    else:
        files = [SourceFile(p.name, p.stat().st_size, p) for p in sorted(path.glob("*"))]

    def named(*starts: str) -> tuple[SourceFile, ...]:
        return tuple(file for file in files if file.name.startswith(starts))

    ratings = named("rating", "u.data")
    if not ratings:
        raise SourceError(f"{location} holds no ratings file. {what_a_source_is()}")
    users, movies = (
        next(iter(found), None) for found in (named("users", "u.user"), named("movies", "u.item"))
    )
    label = "demo (synthetic)" if location == DEMO else "own log"
    return Source(location, source_name(location), label, location == DEMO, ratings, users, movies)
