"""Defines `movielens-assets export`, which writes episodes in a trainer's format."""

import shlex
from pathlib import Path
from typing import Any

import click

from movielens_assets.cli import on_request, options
from movielens_assets.cli.flags import flags_of, given
from movielens_assets.cli.summary import print_lines, short_path
from movielens_assets.cli.terminal import printable, progress_bars
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.exports.destination import copy_export, free_folder
from movielens_assets.exports.options import ExportOptions
from movielens_assets.exports.records import ASSET_OF_FORMAT, ExportError, ExportManifest


@click.command("export")
@click.argument("kind", metavar="FORMAT", type=click.Choice(list(ASSET_OF_FORMAT)))
@click.argument("out")
@flags_of(ExportOptions)
@click.option("--holdout", is_flag=True, help="Export the ratings after the snapshot, in its codes.")
@click.option(
    "--until", metavar="PERIOD", callback=options.check_period, help="End the holdout with this period."
)
@options.store
@options.as_of
@options.version
def command(
    kind: str,
    out: str,
    holdout: bool,
    until: str | None,
    store: str | None,
    as_of: str | None,
    version: str | None,
    **flags: Any,
) -> None:
    """Write episodes in a trainer's format.

    FORMAT is rllib (per-step Parquet), sample-batches (SampleBatch JSON) or minari.
    OUT is a new or empty folder.
    """
    if until and not holdout:
        raise ExportError(
            "--until ends the holdout, so it needs --holdout. To export an earlier snapshot, use --as-of."
        )
    if flags["gamma"] is not None and kind != "rllib":
        raise ExportError("Only the rllib format has returns to discount with --gamma.")
    chosen = ExportOptions.checked(**given(flags))
    folder = free_folder(out)
    episodes = on_request.open_episodes(store, as_of, version)
    if holdout:
        episodes = episodes.holdout(until)

    # A holdout must never become the asset that trainers read, and a read-only store can record no run.
    if holdout or not episodes.store.is_writable():
        from movielens_assets.exports.build import write_export

        with progress_bars():
            manifest = write_export(kind, episodes.state_space, chosen, folder)
    else:
        manifest = _materialize_and_copy(kind, episodes, chosen, folder)
    _print_summary(episodes, manifest, folder)


def _materialize_and_copy(
    kind: str, episodes: EpisodeDataset, chosen: ExportOptions, folder: Path
) -> ExportManifest:
    asset = ASSET_OF_FORMAT[kind]
    config = chosen.model_dump(exclude_unset=True)
    if kind != "minari":
        config["format"] = kind
    values = on_request.materialize(episodes, ["movie_vectors", asset], {asset: config})
    manifest: ExportManifest = values[asset].manifest
    with progress_bars():
        copy_export(episodes.store, manifest, folder)
    return manifest


def _print_summary(episodes: EpisodeDataset, manifest: ExportManifest, folder: Path) -> None:
    path = short_path(str(folder))
    noun = "synthetic episodes" if manifest.synthetic else "episodes"
    click.echo(printable(f"Exported {manifest.episodes:,} {noun} {episodes.span} to {path}"))
    print_lines(
        {
            "steps": f"{manifest.steps:,}, with {len(manifest.feature_names):,}-wide observations",
            "actions": f"Discrete({manifest.action_count})",
        }
    )
    if manifest.dataset_id:
        variable = f"MINARI_DATASETS_PATH={shlex.quote(path)}"
        click.echo(printable(f"Load it with {variable} and minari.load_dataset({manifest.dataset_id!r})"))
