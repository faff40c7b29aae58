"""Lists the editions of MovieLens that GroupLens publishes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Edition:
    """Describes one edition.

    Attributes:
        title: Its name for people.
        movies: The size of its catalogue.
        first_month: The month of its first rating.
        last_month: The month of its last rating.
        checksum: That of its archive. None where GroupLens replaces the archive from time to time.
    """

    title: str
    movies: int
    first_month: str
    last_month: str
    checksum: str | None = None


_SHA256 = {
    "100k": "sha256:50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
    "1m": "sha256:a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    "20m": "sha256:96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3",
    "25m": "sha256:8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa",
    "32m": "sha256:e4a68655d7386b8f95f2f2424b2ff975dfdd15ffd59e0d864a14dca43e99d6ee",
}

EDITIONS = {
    "ml-100k": Edition("MovieLens 100K", 1_682, "1997-09", "1998-04", _SHA256["100k"]),
    "ml-1m": Edition("MovieLens 1M", 3_883, "2000-04", "2003-02", _SHA256["1m"]),
    "ml-10m": Edition("MovieLens 10M", 10_681, "1995-01", "2009-01", "md5:ce571fd55effeba0271552578f2648bd"),
    "ml-20m": Edition("MovieLens 20M", 27_278, "1995-01", "2015-03", _SHA256["20m"]),
    "ml-25m": Edition("MovieLens 25M", 62_423, "1995-01", "2019-11", _SHA256["25m"]),
    "ml-32m": Edition("MovieLens 32M", 87_585, "1995-01", "2023-10", _SHA256["32m"]),
    "ml-latest": Edition("MovieLens latest", 86_537, "1995-01", "2023-07"),
    "ml-latest-small": Edition("MovieLens latest-small", 9_742, "1996-03", "2018-09"),
}
