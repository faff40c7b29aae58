"""Gives the ratings' manifests of formats 1 and 2 the fields that they have today."""

from typing import Any

_RENAMED_FIELDS = {
    "months": "periods",
    "last_month": "last_period",
    "runs": "sorted_runs",
    "scale": "rating_counts",
}
_ALL_USERS = (0, 2**63 - 1)


def upgraded_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Upgrade the fields of a manifest of `raw_ratings` or `ratings_as_of`."""
    upgraded = {_RENAMED_FIELDS.get(name, name): value for name, value in fields.items()}
    if "months" in fields and "runs" not in fields:
        upgraded["stored_buckets"] = [
            _bucket_of_file(file) for file in fields["files"] if "first_time" in file
        ]
    return upgraded


def _bucket_of_file(file: dict[str, Any]) -> dict[str, Any]:
    """Describe a bucket of format 1, which had a file of its own, as a sorted run of one block."""
    block = (*_ALL_USERS, file["size"], file["checksum"])
    return {
        "spans": [{"key": file["key"], "offset": 0, "blocks": [block], "file": None}],
        "range": {"users": _ALL_USERS, "first_time": file["first_time"], "has_duplicates": False},
    }
