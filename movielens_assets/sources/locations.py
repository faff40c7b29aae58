"""Turns what a user typed into a source's identity and name. Nothing here reads or downloads."""

import os
import re
from pathlib import Path

from movielens_assets.common.errors import SourceError
from movielens_assets.sources import demo
from movielens_assets.sources.editions import EDITIONS

DEMO = "demo"
S3 = "s3://"


def source_location(spec: str) -> str:
    """Return a source's identity: `demo`, an edition's name, an S3 prefix or an absolute path."""
    if spec == DEMO:
        return DEMO
    if not spec.strip() or "\0" in spec:
        raise SourceError(f"{spec!r} names no source. {what_a_source_is()}")
    if re.match(rf"{S3}([^/]*:|.*[?@])", spec):  # not repeated, since it may hold keys
        raise SourceError(
            "An s3:// source takes a bucket and a prefix only. Give keys and server in AWS_ACCESS_KEY_ID, "
            "AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
        )
    if re.match(rf"{S3}[^/]", spec):
        return spec.rstrip("/")
    if re.match(r"\w\w+://", spec):
        raise SourceError(f"{spec} is an address; download it first. {what_a_source_is()}")
    # The os.path functions give an answer where pathlib's raise, as on `~nobody` or an overlong name.
    path = os.path.expanduser(spec)  # noqa: PTH111
    if spec.lower() in EDITIONS and not os.path.exists(path):  # noqa: PTH110
        return spec.lower()
    if os.path.isfile(path):  # noqa: PTH113
        # A linked file keeps its own name: data caches link to files that are named by a hash.
        return str(Path(path).parent.resolve() / Path(path).name)
    return os.path.realpath(path)


def source_name(location: str) -> str:
    """Make a short name that is safe for a folder."""
    name = re.sub(
        r"(?i)(\.(zip|gz|bz2|zst|csv|tsv|txt|dat|data|parquet|pq|jsonl|ndjson))+$", "", Path(location).name
    )
    return re.sub(r"[^\w.-]+", "-", name)[:60].strip(".-") or "source"


def known_first_month(location: str) -> str | None:
    """Return the month of the first rating, if that is known without reading the source."""
    if location == DEMO:
        return demo.FIRST_MONTH
    return EDITIONS[location].first_month if location in EDITIONS else None


def what_a_source_is() -> str:
    """Write the sentence that lists the kinds of source, for error messages."""
    return (
        f"A source is a folder, a zip or a ratings file, on disk or at {S3}BUCKET/PATH; `demo`; or one of "
        f"{', '.join(EDITIONS)}."
    )
