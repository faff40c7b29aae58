"""`movielens-assets recommend`"""

import click

from movielens_assets.cli import on_request, options
from movielens_assets.cli.terminal import printable
from movielens_assets.policies.options import ALGORITHMS
from movielens_assets.policies.serving import load_policy, recommend


@click.command("recommend")
@click.argument("user_id", type=int)
@click.option("--top", type=click.IntRange(1), default=10, show_default=True, help="How many movies.")
@click.option("--algorithm", type=click.Choice(ALGORITHMS), help="[default: bc, or else marwil]")
@click.option("--seed", type=int, default=0, show_default=True)
@click.option(
    "--trained-on",
    metavar="YYYY-MM",
    callback=options.month,
    help="The policy's snapshot. [default: the latest up to --as-of that has one]",
)
@options.store
@options.as_of
@options.version
def command(
    user_id: int,
    top: int,
    algorithm: str | None,
    seed: int,
    trained_on: str | None,
    store: str | None,
    as_of: str | None,
    version: str | None,
) -> None:
    """Print a trained policy's top titles for a user, among those that the user hasn't rated."""
    episodes = on_request.open_episodes(store, as_of, version)
    policy = load_policy(episodes, algorithm, seed, trained_on)
    movie_ids, probabilities = recommend(policy, episodes, user_id, top)
    label = printable(episodes.store.info().label)
    click.echo(f"User {user_id} of {label}, as of {episodes.as_of}, by the {policy.name}")
    if len(movie_ids) == 0:
        click.echo("The user has rated every movie that the policy knows.")
        return
    movies = episodes.movies.set_index("movie_id").loc[movie_ids]
    columns = zip(movie_ids, probabilities, movies["title"], movies["genres"], strict=True)
    rows = [
        [str(rank), f"{probability:.1%}", str(movie), printable(title), printable(", ".join(genres))]
        for rank, (movie, probability, title, genres) in enumerate(columns, 1)
    ]
    on_request.print_table([["rank", "chance", "movie", "title", "genres"], *rows])
