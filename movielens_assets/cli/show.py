"""`movielens-assets show`"""

from datetime import UTC, datetime

import click

from movielens_assets.cli import options
from movielens_assets.cli.on_request import open_episodes
from movielens_assets.cli.terminal import printable
from movielens_assets.common.ids import Id
from movielens_assets.episodes.schema import Episode


@click.command("show")
@click.argument("user_id")
@options.store
@options.as_of
@options.version
def command(user_id: str, store: str | None, as_of: str | None, version: str | None) -> None:
    """Print one user's episodes, with titles."""
    episodes = open_episodes(store, as_of, version)
    found = episodes.of_user(user_id)
    label = episodes.store.info().label
    click.echo(printable(f"User {user_id} of {label}, as of {episodes.as_of}, version {episodes.version}"))
    encoder = episodes.encoders.user_encoder
    traits = zip(encoder.vocabularies, found[0].obs[0], strict=False)
    if described := ", ".join(
        f"{name} {encoder.decode(name, [code])[0] or 'unknown'}" for name, code in traits
    ):
        click.echo(printable(described))
    titles = dict(zip(episodes.movies["movie_id"], episodes.movies["title"], strict=True))
    for episode in found:
        _print_episode(episode, titles)


def _print_episode(episode: Episode, titles: dict[Id, str]) -> None:
    ending = "terminated" if episode.terminated else "truncated"
    click.echo(f"\nEpisode {episode.episode_id}: {len(episode):,} step(s), {ending}")
    # As many decimals as the log has: none, or those of milliseconds, microseconds or nanoseconds.
    decimals = next(count for count in (0, 3, 6, 9) if not (episode.nanoseconds % 10 ** (9 - count)).any())
    times = [
        f"{datetime.fromtimestamp(int(second), UTC):%Y-%m-%d %H:%M:%S}"
        + f".{rest:09}"[: decimals and decimals + 1]
        for second, rest in zip(episode.timestamps, episode.nanoseconds, strict=True)
    ]
    columns = {
        "step": [str(step) for step in range(len(episode))],
        "time (UTC)".ljust(len(times[0])): times,
        "action": [str(action) for action in episode.actions],
        "stars": [f"{stars:g}" for stars in episode.ratings],
        "reward": [f"{reward:.2f}" for reward in episode.rewards],
        **(
            {} if episode.propensities is None else {"propensity": [f"{p:.4g}" for p in episode.propensities]}
        ),
        "movie": [printable(str(movie)) for movie in episode.movie_ids],
    }
    widths = [max(5, len(name), *map(len, cells)) for name, cells in columns.items()]
    named = ["title", *(printable(titles[movie]) for movie in episode.movie_ids)]
    for row, title in zip([columns, *zip(*columns.values(), strict=True)], named, strict=True):
        click.echo("  ".join([*map(str.rjust, row, widths), title]).rstrip())
