"""Turns what a user typed into a source's identity and name. Nothing here reads or downloads."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from movielens_assets.common.errors import SourceError
from movielens_assets.sources import demo
from movielens_assets.sources.editions import EDITIONS

DEMO = "demo"
S3 = "s3://"
# These sources can't be opened from their location. A program or a Dagster run hands their tables in.
IN_MEMORY = "<table>"
_ASSET = re.compile(r"<asset (.+)>")
_PATHS_START = '{"ratings": '


def source_location(spec: str) -> str:
    """Return a source's identity, such as `demo`, an edition's name, an S3 prefix or an absolute path."""
    if spec == DEMO or is_handed_in(spec) or spec.startswith(_PATHS_START):
        return spec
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


def location_of_paths(paths: Mapping[str, str]) -> str:
    """Return the identity of a source whose `ratings`, `movies` and `users` each have their own location."""
    if len(paths) == 1:
        return paths["ratings"]
    return json.dumps({"ratings": paths["ratings"]} | dict(sorted(paths.items())), ensure_ascii=False)


def paths_of(location: str) -> dict[str, str]:
    """Undo `location_of_paths`."""
    if not location.startswith(_PATHS_START):
        return {"ratings": location}
    try:
        return {name: source_location(str(path)) for name, path in json.loads(location).items()}
    except ValueError:
        raise SourceError(f"{location!r} names no source. {what_a_source_is()}") from None


def location_of_asset(key: str) -> str:
    """Return the identity of a source that comes from the Dagster asset with this key."""
    return f"<asset {key}>"


def is_handed_in(location: str) -> bool:
    """Say whether a source is a table in memory or a Dagster asset, which only its own program can read."""
    return location == IN_MEMORY or _ASSET.fullmatch(location) is not None


def how_to_hand_in(location: str) -> str:
    """Write the sentences that say how to build from a source that `is_handed_in`."""
    if asset := _ASSET.fullmatch(location):
        return (
            f"The source is the Dagster asset {asset[1]}, which only a run of its own project can load. "
            "Materialize raw_ratings there, or run the job build_snapshot."
        )
    return (
        "The source was a table in memory. To read it again, pass it to `build` in Python, with this store."
    )


def source_name(location: str) -> str:
    """Make a short name that is safe for a folder."""
    asset = _ASSET.fullmatch(location)
    location = asset[1].replace("/", "-") if asset else paths_of(location)["ratings"]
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
