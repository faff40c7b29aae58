"""Describes what reading a source found, for the build's summary and the UI."""

from movielens_assets.common.text import some
from movielens_assets.config.log_schema import RECIPE_KEYS, LogSchema
from movielens_assets.ratings.raw import RawManifest, RawRatings
from movielens_assets.sources import FileColumns, Source, ignored_movie_columns, ignored_user_columns

TOPICS = ("read", "passed_over", "incomplete", "overlap", "columns", "ignored")


def describe_reading(source: Source, raw: RawRatings, schema: LogSchema) -> dict[str, str]:
    """Write a line for each of `TOPICS` on which there is something to say.

    Args:
        source: The files that were read.
        raw: The ratings that they gave.
        schema: How they were read. It tells which columns of the users and the movies were used.
    """
    manifest = raw.manifest
    roles = [_describe_roles(file, manifest.text_ids) for file in manifest.columns if file.rows]
    lines = {
        "read": _describe_files(source, manifest, schema),
        "passed_over": some(source.passed_over),
        "incomplete": _describe_incomplete(manifest),
        "overlap": _describe_overlap(source, manifest),
        "columns": "; or ".join(dict.fromkeys(roles)),
        "ignored": _describe_ignored(source, manifest, schema),
    }
    return {topic: lines[topic] for topic in TOPICS if lines[topic]}


def _describe_files(source: Source, manifest: RawManifest, schema: LogSchema) -> str:
    files = zip(source.ratings, manifest.columns, strict=True)
    read = [some([f"{file.name} ({columns.rows:,} rows)" for file, columns in files])]
    if source.users and schema.has_users:
        read.append(source.users.name)
    if source.movies:
        read.append(source.movies.name)
    return ", ".join(read)


def _describe_incomplete(manifest: RawManifest) -> str:
    count = sum(file.incomplete for file in manifest.columns)
    return f"dropped {count:,} row(s) without a user, a movie, a time or a rating" if count else ""


def _describe_overlap(source: Source, manifest: RawManifest) -> str:
    if not manifest.overlaps:
        return ""
    names = [file.name for file in source.ratings]
    pairs = [
        f"{each.ratings:,} of {names[each.later]} in {names[each.earlier]}" for each in manifest.overlaps
    ]
    return f"{manifest.overlapping:,} rating(s) have a user and movie of an earlier file: {some(pairs, 3)}"


def _describe_roles(file: FileColumns, text_ids: tuple[str, ...]) -> str:
    """Say which column of one file plays each role, as in `user=buyer (text), movie=sku`."""
    described = []
    for role, name in file.roles.items():
        note = " (text)" if role in text_ids else ""
        described.append(f"{RECIPE_KEYS.get(role, role)}={name}{note}")
    return ", ".join(described)


def _describe_ignored(source: Source, manifest: RawManifest, schema: LogSchema) -> str:
    """Name the log's ignored columns, and then those of the users and the movies."""
    in_log = list(dict.fromkeys(name for file in manifest.columns for name in file.ignored))
    in_tables = {}
    if source.users and schema.has_users:
        in_tables[source.users.name] = ignored_user_columns(source.users, schema)
    if source.movies:
        in_tables[source.movies.name] = ignored_movie_columns(source.movies, schema)
    described = [some(in_log)] if in_log else []
    described += [f"{some(columns)} in {name}" for name, columns in in_tables.items() if columns]
    return "; ".join(described)
