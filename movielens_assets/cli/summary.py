"""Prints the lines that end a build, and the parts of the commands that they suggest."""

import shlex
import shutil
import sys
import textwrap
from pathlib import Path

import click

from movielens_assets.cli.advice import in_command_words
from movielens_assets.cli.terminal import printable
from movielens_assets.common.periods import describe_periods
from movielens_assets.common.text import some
from movielens_assets.encoders import Feature
from movielens_assets.episodes.checks import Finding, dropped_ratings
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.records import EpisodesManifest
from movielens_assets.episodes.staleness import outdated_snapshots
from movielens_assets.ratings.credit import CreditCounts
from movielens_assets.ratings.raw_tables import built_tables
from movielens_assets.store import BuildLog, BuildRecord, Store
from movielens_assets.store.choice import DEFAULT_PARENT, stores_in

_KINDS_OF_LOG = {
    "choices": "choices: each step is what a user chose",
    "offers": "offers: each step is what a user was offered, and its reward is what that earned",
}


def short_path(url: str) -> str:
    """Shorten a path that lies beneath the working folder."""
    path = Path(url)
    return printable(str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else url)


def store_option(store: Store) -> str:
    """Return the flag that a later command needs in order to find this store, if it needs one."""
    if [path.resolve() for path in stores_in(DEFAULT_PARENT)] == [store.folder]:
        return ""
    return f" --store {shlex.quote(short_path(store.url))}"


def as_of_option(episodes: EpisodeReader) -> str:
    """Return the flag that a later command needs in order to find this snapshot, if it needs one."""
    is_newest = [episodes.as_of] == BuildLog(episodes.store).periods[-1:]
    return "" if is_newest else f" --as-of {episodes.as_of}"


def print_findings(findings: list[Finding]) -> None:
    """Warn of each failed check, with the commands that would mend it."""
    for finding in findings:
        click.echo(f"Warning: {in_command_words(str(finding.problem), finding.hints)}", err=True)


def print_outdated(store: Store) -> None:
    """Warn of the snapshots that a change of the source has outdated and no build has mended."""
    tables = built_tables(store)
    outdated = list(outdated_snapshots(tables)) if tables else []
    if outdated:
        source = shlex.quote(short_path(store.info().source))
        span = f"--from {outdated[0]} --to {outdated[-1]}"
        click.echo(
            f"Warning: Outdated by the source's changes: {describe_periods(outdated)}. To catch up:\n"
            f"  movielens-assets backfill {source} --store {shlex.quote(short_path(store.url))} {span}",
            err=True,
        )


def print_lines(lines: dict[str, str]) -> None:
    """Print each topic that has a text. On a terminal, a long text is wrapped beneath its own start."""
    for topic, text in lines.items():
        if not text:
            continue
        label = f"  {topic.replace('_', ' '):11} "
        line = label + printable(text)
        if sys.stdout.isatty():
            width = shutil.get_terminal_size().columns
            indent = " " * len(label)
            line = textwrap.fill(
                line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
            )
        click.echo(line)


def reading_lines(record: BuildRecord) -> dict[str, str]:
    """Return what a build found in the source, and what it changed in the store's recipe."""
    return record.reading | {"changed": record.recipe_changes}


def _describe_feature(feature: Feature) -> str:
    return f"{feature.name}:number" if feature.kind == "number" else feature.name


def _describe_dated_tables(manifest: EpisodesManifest) -> str:
    return "; ".join(
        f"{table}, with {count:,} step(s) before their id's first row"
        for table, count in manifest.steps_before_first_row.items()
    )


def _describe_credit(counts: CreditCounts) -> str:
    return (
        f"{counts.credited_feedback:,} credited to an offer, and {counts.unmatched_feedback:,} that match "
        f"none. {counts.waiting_offers:,} offer(s) are waiting for feedback, and belong to the holdout."
    )


def print_summary(episodes: EpisodeReader) -> None:
    """Print what a build read and made, and what to try next."""
    store, manifest = episodes.store, episodes.manifest
    dropped = [f"{count:,} ({cause})" for cause, count in dropped_ratings(episodes).items() if count]
    folder = episodes.existing_folder
    verb = "Up to date:" if episodes.record.reused else "Built"
    click.echo(f"{verb} {len(episodes):,} episodes of {printable(store.info().label)} as of {episodes.as_of}")
    print_lines(
        {
            **reading_lines(episodes.record),
            "log": _KINDS_OF_LOG[episodes.log_kind],
            "users": f"{manifest.users:,}",
            "movies": f"{manifest.movies:,}",
            "steps": f"{episodes.steps:,}, with {len(episodes.observation_names)}-wide observations",
            "features": some([_describe_feature(feature) for feature in episodes.features]),
            "dated": _describe_dated_tables(manifest),
            "feedback": _describe_credit(manifest.credit) if manifest.credit else "",
            "rewards": episodes.encoders.rating_scaler.describe(),
            "repeats": "a movie can be recommended again" if episodes.allows_repeats else "",
            "dropped": ", ".join(dropped),
            "recipe": episodes.recipe.changes(),
            "version": episodes.version,
            "files": short_path(folder) if folder else "shared with a later snapshot",
        }
    )
    user = printable(shlex.quote(str(episodes.first_user)))
    if user.startswith("-"):  # which would pass for a flag
        user = f"-- {user}"
    click.echo(f"Next: movielens-assets show{as_of_option(episodes)}{store_option(store)} {user}")
    click.echo(f"      movielens-assets ui{store_option(store)}")
