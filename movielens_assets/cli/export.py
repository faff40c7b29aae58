"""`movielens-assets export`"""

import shlex
from typing import Any

import click

from movielens_assets.cli import options
from movielens_assets.cli.on_request import materialize, open_episodes
from movielens_assets.cli.summary import short_path
from movielens_assets.cli.terminal import progress_bars
from movielens_assets.exports.destination import copy_export, free_folder
from movielens_assets.exports.options import ASSET_OF_FORMAT, ExportError, ExportOptions


@click.command("export")
@click.argument("kind", metavar="FORMAT", type=click.Choice(list(ASSET_OF_FORMAT)))
@click.argument("out")
@click.option(
    "--stored-obs", is_flag=True, help="Export the stored `obs` rows as they are, zip code included."
)
@click.option("--zipcode", is_flag=True, help="Add the zip code to the structured observation.")
@click.option(
    "--gamma", type=float, help=f"For rllib: the discount of returns_to_go. [default: {ExportOptions.gamma}]"
)
@click.option("--holdout", is_flag=True, help="Export the ratings after the snapshot, in its codes.")
@click.option(
    "--until", metavar="YYYY-MM", callback=options.check_period, help="End the holdout with this period."
)
@options.store
@options.as_of
@options.version
def command(
    kind: str,
    out: str,
    stored_obs: bool,
    zipcode: bool,
    gamma: float | None,
    holdout: bool,
    until: str | None,
    store: str | None,
    as_of: str | None,
    version: str | None,
) -> None:
    """Write episodes in a trainer's format.

    FORMAT is rllib (per-step Parquet), sample-batches (SampleBatch JSON) or minari.
    OUT is a new or empty folder.
    """
    config: dict[str, Any] = {"stored_obs": stored_obs, "zipcode": zipcode}
    if until and not holdout:
        raise ExportError(
            "--until ends the holdout, so it needs --holdout. To export an earlier snapshot, use --as-of."
        )
    if gamma is not None:
        if kind != "rllib":
            raise ExportError("Only the rllib format has returns to discount with --gamma.")
        config["gamma"] = ExportOptions(gamma=gamma).gamma
    folder, episodes, asset = free_folder(out), open_episodes(store, as_of, version), ASSET_OF_FORMAT[kind]
    episodes = episodes.holdout(until) if holdout else episodes
    if (
        holdout or not episodes.store.is_writable()
    ):  # a holdout must never become the asset that trainers read
        from movielens_assets.exports.build import write_export

        with progress_bars():
            manifest = write_export(kind, episodes.state_space, ExportOptions(**config), folder)
    else:
        assets = [asset] if stored_obs else ["movie_vectors", asset]
        chosen = {asset: config if kind == "minari" else config | {"format": kind}}
        manifest = materialize(episodes, assets, chosen)[asset].manifest
        with progress_bars():
            copy_export(episodes.store, manifest, folder)

    path = short_path(str(folder))
    synthetic = "synthetic " if episodes.synthetic else ""
    click.echo(f"Exported {len(episodes):,} {synthetic}episodes {episodes.span} to {path}")
    click.echo(f"  steps    {episodes.steps:,}, with {len(manifest.feature_names):,}-wide observations")
    click.echo(f"  actions  Discrete({manifest.action_count})")
    if kind == "minari":
        click.echo(
            f"Load it with MINARI_DATASETS_PATH={shlex.quote(path)} "
            f"and minari.load_dataset({manifest.dataset_id!r})"
        )
