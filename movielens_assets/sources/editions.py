"""The editions that GroupLens publishes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Edition:
    first_month: str
    # None where GroupLens replaces the archive from time to time.
    checksum: str | None


EDITIONS = {
    "ml-100k": Edition("1997-09", "sha256:50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229"),
    "ml-1m": Edition("2000-04", "sha256:a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20"),
    "ml-10m": Edition("1995-01", "md5:ce571fd55effeba0271552578f2648bd"),
    "ml-20m": Edition("1995-01", "sha256:96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3"),
    "ml-25m": Edition("1995-01", "sha256:8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa"),
    "ml-32m": Edition("1995-01", "sha256:e4a68655d7386b8f95f2f2424b2ff975dfdd15ffd59e0d864a14dca43e99d6ee"),
    "ml-latest": Edition("1995-01", None),
    "ml-latest-small": Edition("1996-03", None),
}
