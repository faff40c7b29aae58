"""What reading a source found, in words for the build's summary and the UI."""

from movielens_assets.common.text import some
from movielens_assets.config.log_schema import RECIPE_KEYS
from movielens_assets.ratings.raw import RawRatings
from movielens_assets.sources import Source

TOPICS = ("read", "passed_over", "overlap", "columns", "ignored")


def describe_reading(source: Source, raw: RawRatings) -> dict[str, str]:
    """A line for each of `TOPICS` on which there is something to say."""
    manifest, names = raw.manifest, [file.name for file in source.ratings]
    read = [f"{name} ({file.rows:,} rows)" for name, file in zip(names, manifest.columns, strict=True)]
    overlaps = [
        f"{each.ratings:,} of {names[each.later]} in {names[each.earlier]}" for each in manifest.overlaps
    ]
    roles = (
        ", ".join(
            f"{RECIPE_KEYS.get(role, role)}={name}{' (text)' * (role in manifest.text_ids)}"
            for role, name in file.roles.items()
        )
        for file in manifest.columns
        if file.rows
    )
    lines = (
        ", ".join([some(read), *(file.name for file in (source.users, source.movies) if file)]),
        some(source.passed_over),
        f"{manifest.overlapping:,} rating(s) have a user and movie of an earlier file: {some(overlaps, 3)}"
        * bool(overlaps),
        "; or ".join(dict.fromkeys(roles)),
        some(list(dict.fromkeys(name for file in manifest.columns for name in file.ignored))),
    )
    return {topic: line for topic, line in zip(TOPICS, lines, strict=True) if line}
