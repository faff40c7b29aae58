"""`movielens-assets show`"""

from datetime import UTC, datetime

import click

from movielens_assets.cli import options
from movielens_assets.cli.terminal import printable
from movielens_assets.episodes.schema import Episode
from movielens_assets.episodes.stored import StoredEpisodes, find_episodes
from movielens_assets.store.choice import existing_store


@click.command("show")
@click.argument("user_id", type=int)
@options.store
@options.as_of
@options.version
def command(user_id: int, store: str | None, as_of: str | None, version: str | None) -> None:
    """Print one user's episodes, with titles."""
    opened = existing_store(store)
    episodes = StoredEpisodes(opened, find_episodes(opened, as_of, version))
    found = episodes.of_user(user_id)
    click.echo(
        printable(
            f"User {user_id} of {opened.info().label}, as of {episodes.as_of}, version {episodes.version}"
        )
    )
    encoder = episodes.encoders.user_encoder
    traits = zip(encoder.vocabularies, found[0].obs[0], strict=False)
    if described := ", ".join(
        f"{name} {encoder.decode(name, [code])[0] or 'unknown'}" for name, code in traits
    ):
        click.echo(printable(described))
    titles = dict(zip(episodes.movies["movie_id"], episodes.movies["title"], strict=True))
    for episode in found:
        _print_episode(episode, titles)


def _print_episode(episode: Episode, titles: dict[int, str]) -> None:
    ending = "terminated" if episode.terminated else "truncated"
    click.echo(f"\nEpisode {episode.episode_id}: {len(episode):,} step(s), {ending}")
    click.echo(
        f"{'step':>5}  {'time (UTC)':19}  {'action':>6}  {'stars':>5}  {'reward':>6}  {'movie':>7}  title"
    )
    columns = episode.timestamps, episode.actions, episode.ratings, episode.rewards, episode.movie_ids
    for step, (time, action, stars, reward, movie) in enumerate(zip(*columns, strict=True)):
        click.echo(
            f"{step:>5}  {datetime.fromtimestamp(int(time), UTC):%Y-%m-%d %H:%M:%S}  "
            f"{action:>6}  {stars:>5g}  {reward:>6.2f}  {movie:>7}  {printable(titles[movie])}"
        )
