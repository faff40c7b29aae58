"""Reads what stores of formats 1 and 2 hold. Nothing else in the package knows those formats' records.

Everything here works on plain dicts. docs/reference/formats.md describes today's format.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from movielens_assets.common.errors import DamagedFileError

Fields = dict[str, Any]
ReadFields = Callable[[str], Fields | None]  # raises DamagedFileError
ListKeys = Callable[[str], Iterable[str]]

# Build records have replaced the pointers in these folders.
REPLACED_FOLDERS = (
    "current/episodes",
    "history/episodes",
    "current/accepted_reading",
    "current/accepted_recipe",
)

_RENAMED_FIELDS = {"first_month": "first_period"}
_RENAMED_FIELDS_OF_ASSET = {
    "raw_ratings": {"months": "periods", "runs": "sorted_runs", "scale": "rating_counts"},
    "ratings_as_of": {"last_month": "last_period"},
}
_ALL_USERS = (0, 2**63 - 1)
_RAW_ASSETS = ("raw_users", "raw_movies", "raw_ratings")


def upgraded_fields(fields: Fields, format_version: int) -> Fields:
    """Give a record of an earlier format the fields that it would have today."""
    if format_version == 1:
        fields = _from_format_1(fields)
    if fields.get("asset") == "policies" and "seed" in fields:
        fields = _missing_fields_of_a_policy(fields) | fields
        fields["layout"] = _missing_fields_of_a_layout(fields["layout"]) | fields["layout"]
    renamed = _RENAMED_FIELDS | _RENAMED_FIELDS_OF_ASSET.get(fields.get("asset", ""), {})
    return {renamed.get(name, name): value for name, value in fields.items()}


def _from_format_1(fields: Fields) -> Fields:
    """Format 1 kept an asset's own facts under `details`, and named files within their version."""
    for file in fields.get("files", ()):
        file |= file["details"] | {"key": f"assets/{fields['asset']}/{fields['version']}/{file['name']}"}
    if fields.get("asset") == "raw_ratings" and "files" in fields:
        fields["stored_buckets"] = [_bucket_of_file(file) for file in fields["files"] if "first_time" in file]
    return {**fields.get("details", {}), **fields}


def _bucket_of_file(file: Fields) -> Fields:
    """Describe a bucket of format 1, which had a file of its own, as a sorted run of one block."""
    block = (*_ALL_USERS, file["size"], file["checksum"])
    return {
        "spans": [{"key": file["key"], "offset": 0, "blocks": [block], "file": None}],
        "range": {"users": _ALL_USERS, "first_time": file["first_time"], "has_duplicates": False},
    }


def _missing_fields_of_a_policy(fields: Fields) -> Fields:
    """Say how an old policy was trained. Format 2 lacks the first of these fields, and format 1 them all."""
    return {
        "longest_history": None,
        "reads_time": False,
        "stops_at_episodes": True,
        "repeats": False,
        "score": fields["final"].get("holdout/hr_at_10"),
        "test": None,
        "until": None,
    }


def _missing_fields_of_a_layout(layout: Fields) -> Fields:
    """List the features that an old policy reads. They are categories of the users, and the genres."""
    features = [{"name": name, "table": "users", "kind": "category"} for name in layout["code_counts"]]
    names = layout.get("stored_names", ())
    if genres := [name.removeprefix("genre:") for name in names if name.startswith("genre:")]:
        features.append({"name": "genres", "table": "movies", "kind": "labels", "labels": genres})
    return {"features": features, "number_scales": {}}


class OldBuild(NamedTuple):
    """This is a build as old pointers tell of it. `fields` is None if its pointer is damaged or missing."""

    period: str | None
    episodes: str | None
    fields: Fields | None


def old_builds(read: ReadFields, list_keys: ListKeys, store_info: Fields) -> list[OldBuild]:
    """Turn the pointers of format 1 or 2 into build records, oldest first.

    Superseded versions come first, then each snapshot's current one, and last the store's own recipe and
    raw versions.
    """
    superseded = [
        _build_of_pointer(read, key, period=key.split("/")[2], version=PurePosixPath(key).stem)
        for key in sorted(list_keys("history/episodes"))
        if key.endswith(".json")
    ]
    superseded.sort(key=lambda build: (build.fields or {}).get("published", ""))
    current = list(_current_builds(read, list_keys, {build.period for build in superseded}))
    standing = {(build.period, build.episodes) for build in current}
    superseded = [build for build in superseded if (build.period, build.episodes) not in standing]
    return [*superseded, *current, *_state_of_the_store(read, store_info, has_episodes=bool(current))]


def _current_builds(read: ReadFields, list_keys: ListKeys, listed: set[str | None]) -> Iterator[OldBuild]:
    paths = [PurePosixPath(key) for key in list_keys("current/episodes")]
    pointed_to = {path.stem for path in paths if path.suffix == ".json"}
    withdrawn = {path.stem for path in paths if path.suffix == ".withdrawn"} - pointed_to
    for period in sorted(pointed_to | withdrawn | {period for period in listed if period}):
        if period in withdrawn:
            yield OldBuild(period, None, {"period": period, "recipe": {}, "raw": {}, "published": ""})
        else:
            yield _build_of_pointer(read, f"current/episodes/{period}.json", period, version="unknown")


def _build_of_pointer(read: ReadFields, key: str, period: str, version: str) -> OldBuild:
    try:
        pointer = read(key)
    except DamagedFileError:
        pointer = None
    if pointer is None:
        return OldBuild(period, version, None)

    raw = dict(pointer["uses"])
    if pointer.get("raw_ratings"):
        raw["raw_ratings"] = pointer["raw_ratings"]
    fields = {
        "period": period,
        "episodes": pointer["version"],
        # Format 1 had no `same_time`, and its states saw the ratings of their own time.
        "recipe": {"same_time": "visible"} | pointer["recipe"],
        "raw": raw,
        "ratings_as_of": pointer["ratings_as_of"],
        "counts": pointer | {"ratings_per_period": pointer["ratings_per_month"]},
        "published": pointer["published"],
    }
    return OldBuild(period, pointer["version"], fields)


def _state_of_the_store(read: ReadFields, store_info: Fields, has_episodes: bool) -> list[OldBuild]:
    """Format 2 had a pointer each for the store's recipe and its raw versions. Format 1 had neither."""
    lost = [OldBuild(None, None, None)]
    try:
        recipe_holder = read("current/accepted_recipe/all.json") or store_info
        accepted = read("current/accepted_reading/all.json")
        if accepted:
            raw = accepted["uses"]
        elif has_episodes:
            pointers = {asset: read(f"current/{asset}/all.json") for asset in _RAW_ASSETS}
            raw = {asset: pointer["version"] for asset, pointer in pointers.items() if pointer}
        else:
            raw = {}
    except DamagedFileError:
        return lost

    if not recipe_holder.get("recipe"):
        return lost if has_episodes else []
    if has_episodes and len(raw) < len(_RAW_ASSETS):
        return lost
    return [OldBuild(None, None, {"recipe": recipe_holder["recipe"], "raw": raw, "published": ""})]
