"""`movielens-assets show` prints one user's steps."""

from datetime import UTC, datetime

import click
import numpy as np

from movielens_assets.cli import options
from movielens_assets.cli.on_request import open_episodes
from movielens_assets.cli.terminal import printable
from movielens_assets.common.arrays import Array
from movielens_assets.common.ids import Id
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.encoders import Feature
from movielens_assets.episodes.schema import Episode
from movielens_assets.ratings.bucket import NANO

_SCREENFUL = 20  # lines of steps and their headings
_HEADING_LINES = 3
_UNKNOWN = "unknown"

Columns = dict[str, list[str]]


@click.command("show")
@click.argument("user_id")
@click.option("--all", "show_all", is_flag=True, help="Print every step, and not just the last screenful.")
@options.store
@options.as_of
@options.version
def command(user_id: str, show_all: bool, store: str | None, as_of: str | None, version: str | None) -> None:
    """Print one user's latest steps, with titles."""
    episodes = open_episodes(store, as_of, version)
    found = episodes.of_user(user_id)
    label = episodes.store.info().label
    click.echo(printable(f"User {user_id} of {label}, as of {episodes.as_of}, version {episodes.version}"))
    # A dated table's features may change from step to step, so they get columns, as the context does.
    is_dated = "users" in episodes.manifest.steps_before_first_row
    fixed = [] if is_dated else [feature for feature in episodes.features if feature.table == "users"]
    if fixed:
        values = (_state_cells(episodes, feature, found[0].obs[:1])[0] for feature in fixed)
        click.echo(
            printable(", ".join(f"{each.name} {value}" for each, value in zip(fixed, values, strict=True)))
        )

    shown = [(episode, 0) for episode in found] if show_all else _last_screenful(found)
    left_out = sum(map(len, found)) - sum(len(episode) - first for episode, first in shown)
    if left_out:
        click.echo(f"{left_out:,} earlier step(s) are left out. Add --all to see them.")
    titles = dict(zip(episodes.movies["movie_id"], episodes.movies["title"], strict=True))
    for episode, first_step in shown:
        _print_episode(episode, first_step, titles, _feature_columns(episodes, episode, first_step, fixed))


def _feature_columns(
    episodes: EpisodeDataset, episode: Episode, first_step: int, fixed: list[Feature]
) -> Columns:
    """Spell out the features that may differ between steps. A movie's number is that of the step's own."""
    columns = {}
    for feature in episodes.features:
        if feature in fixed or feature.kind == "labels":
            continue
        if feature.table == "movies":
            movies = episodes.movie_features
            rows = movies.rows(episode.movie_ids, episode.timestamps * NANO + episode.nanoseconds)
            cells = _number_cells(movies.values(feature.name)[rows[first_step:]])
        else:
            cells = _state_cells(episodes, feature, episode.obs[first_step:-1])
        columns[printable(feature.name)] = [printable(cell) for cell in cells]
    return columns


def _state_cells(episodes: EpisodeDataset, feature: Feature, states: Array) -> list[str]:
    """Spell out the value that a feature of the user or of the context has in each of these states."""
    values = states[:, episodes.observation_names.index(feature.name)]
    if feature.kind == "number":
        return _number_cells(values)
    encoders = episodes.encoders
    encoder = encoders.user_encoder if feature.table == "users" else encoders.context_encoder
    return [label or _UNKNOWN for label in encoder.decode(feature.name, values)]


def _number_cells(numbers: Array) -> list[str]:
    return [
        _UNKNOWN if np.isnan(number) else np.format_float_positional(number, trim="-") for number in numbers
    ]


def _last_screenful(episodes: list[Episode]) -> list[tuple[Episode, int]]:
    """Choose the last episodes that fit a screen, each with the first of its steps to print."""
    shown: list[tuple[Episode, int]] = []
    room = _SCREENFUL
    for episode in reversed(episodes):
        room -= _HEADING_LINES
        if room <= 0:
            break
        shown.insert(0, (episode, max(0, len(episode) - room)))
        room -= len(episode)
    return shown


def _print_episode(episode: Episode, first_step: int, titles: dict[Id, str], features: Columns) -> None:
    ending = "terminated" if episode.terminated else "truncated"
    click.echo(f"\nEpisode {episode.episode_id}: {len(episode):,} step(s), {ending}")
    steps = slice(first_step, None)
    times = _times(episode.timestamps[steps], episode.nanoseconds[steps])
    columns = {
        "step": [str(step) for step in range(len(episode))[steps]],
        "time (UTC)".ljust(len(times[0])): times,
        "action": [str(action) for action in episode.actions[steps]],
        "rating": [f"{rating:g}" for rating in episode.ratings[steps]],
        "reward": [f"{reward:.2f}" for reward in episode.rewards[steps]],
    }
    if episode.propensities is not None:
        columns["propensity"] = [f"{propensity:.4g}" for propensity in episode.propensities[steps]]
    if episode.state_times is not None:
        own_times = episode.timestamps * NANO + episode.nanoseconds
        columns["state of step"] = [
            str(step) for step in np.searchsorted(own_times, episode.state_times[steps])
        ]
    if episode.feedback_times is not None:
        columns["feedback"] = [
            str(count) for count in episode.feedback_times[steps].value_lengths().to_pylist()
        ]
    columns["movie"] = [printable(str(movie)) for movie in episode.movie_ids[steps]]

    # A feature may have the name of one of the columns above.
    named = [*columns.items(), *features.items()]
    widths = [max(5, len(name), *map(len, cells)) for name, cells in named]
    rows = zip(*([name, *cells] for name, cells in named), strict=True)
    last_cells = ["title", *(printable(titles[movie]) for movie in episode.movie_ids[steps])]
    for row, title in zip(rows, last_cells, strict=True):
        click.echo("  ".join([*map(str.rjust, row, widths), title]).rstrip())


def _times(seconds: Array, nanoseconds: Array) -> list[str]:
    """Write the times with as many decimals as they need: none, or 3, 6 or 9."""
    decimals = next(count for count in (0, 3, 6, 9) if not (nanoseconds % 10 ** (9 - count)).any())
    times = []
    for second, fraction in zip(seconds, nanoseconds, strict=True):
        text = f"{datetime.fromtimestamp(int(second), UTC):%Y-%m-%d %H:%M:%S}"
        times.append(f"{text}.{f'{fraction:09}'[:decimals]}" if decimals else text)
    return times
