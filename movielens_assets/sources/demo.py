"""Generates a synthetic year of ratings in the layout of MovieLens 1M, for a first build offline."""

from functools import cache
from pathlib import Path

import numpy as np

from movielens_assets.common.arrays import Array

FIRST_MONTH = "2023-01"

_USERS = 500
_MOVIES = 300
_MONTHS = 12
_MOVIES_AT_START = 135
_SERIES_LENGTH = 3
_DAY = 86_400
_MONTH_STARTS = (np.datetime64(FIRST_MONTH) + np.arange(_MONTHS + 1)).astype("datetime64[s]").astype(np.int64)
_GENRES = (
    "Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror Musical "
    "Mystery Romance Sci-Fi Thriller War Western"
)
_GENRE_COUNT = len(_GENRES.split())
_ADJECTIVES = "Imaginary Invented Mock Pretend Simulated Fictive Dummy Make-Believe Placeholder Unreal"
_NOUNS = "Harbour Orchard Comet Lantern Glacier Café Labyrinth Meadow Submarine Carousel"


def write_demo(folder: Path) -> None:
    """Write the demo's `ratings.dat`, `users.dat` and `movies.dat` into a folder.

    Args:
        folder: Where to write them. It is made if it is missing, and files of these names are replaced.

    Example:
        >>> write_demo(Path("demo-files"))  # doctest: +SKIP
    """
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in demo_files().items():
        (folder / name).write_bytes(content)


@cache
def demo_files() -> dict[str, bytes]:
    """Generate the content of the demo's files, by name. It is the same on every machine."""
    # Unlike Generator, RandomState promises the same numbers in every NumPy release.
    random = np.random.RandomState(2023)
    genres = _movie_genres(random)
    release = _arrival_months(random, _MOVIES, at_start=_MOVIES_AT_START)
    favourites = _favourite_genres(random)
    liking = (favourites[:, None, :] & genres[None, :, :]).sum(axis=2)
    users, steps, times = _visits(random)
    movies = _choices(random, users, steps, times, genres, release, liking)
    quality = random.uniform(-0.8, 0.8, _MOVIES)
    stars = 2.8 + quality[movies] + 0.9 * liking[users, movies] + random.uniform(-1.2, 1.2, len(users))
    rows = np.column_stack([users + 1, movies + 1, np.rint(stars).clip(1, 5).astype(np.int64), times])
    return {
        "ratings.dat": (b"%d::%d::%d::%d\n" * len(rows)) % tuple(rows.ravel().tolist()),
        "users.dat": _users_file(random, favourites),
        "movies.dat": _movies_file(genres),
    }


def _movie_genres(random: np.random.RandomState) -> Array:
    """Give each movie one to three genres. The parts of a series share the first."""
    genres = np.zeros((_MOVIES, _GENRE_COUNT), bool)
    movies = np.arange(_MOVIES)
    genres[movies, movies // _SERIES_LENGTH % _GENRE_COUNT] = True
    for share in (0.5, 0.15):
        chosen = movies[random.random_sample(_MOVIES) < share]
        genres[chosen, random.randint(_GENRE_COUNT, size=len(chosen))] = True
    return genres


def _favourite_genres(random: np.random.RandomState) -> Array:
    """Give each user up to three favourite genres."""
    favourites = np.zeros((_USERS, _GENRE_COUNT), bool)
    favourites[np.arange(_USERS)[:, None], random.randint(_GENRE_COUNT, size=(_USERS, 3))] = True
    return favourites


def _arrival_months(random: np.random.RandomState, count: int, at_start: int) -> Array:
    """Draw the month of each arrival. `at_start` come in the first, and the rest evenly over the others."""
    later = 1 + np.arange(count - at_start) % (_MONTHS - 1)
    return random.permutation(np.concatenate([np.zeros(at_start, np.int64), later]))


def _visits(random: np.random.RandomState) -> tuple[Array, Array, Array]:
    """Draw the user, step and time of every rating. Users come back for sittings, and rate in bursts."""
    joined = _arrival_months(random, _USERS, at_start=104)
    keenness = random.random_sample(_USERS) * random.random_sample(_USERS)
    sittings = 3 + (keenness * (34 - 2 * joined)).astype(int)
    owner = np.repeat(np.arange(_USERS), sittings)
    is_first = np.diff(owner, prepend=-1) > 0
    latest = np.where(is_first, _MONTH_STARTS[joined[owner] + 1], _MONTH_STARTS[-1]) - _DAY
    start = random.randint(_MONTH_STARTS[joined[owner]], latest, dtype=np.int64)
    lengths = random.randint(4, 14, size=len(owner))
    users = np.repeat(owner, lengths)
    pauses = random.randint(5, 240, size=len(users))
    is_after_pause = random.random_sample(len(users)) < 0.7
    elapsed = np.cumsum(np.where(is_after_pause, pauses, 0))
    times = np.repeat(start - elapsed[np.cumsum(lengths) - lengths], lengths) + elapsed
    times = times[np.lexsort((times, users))]
    steps = np.arange(len(users)) - np.searchsorted(users, users)
    # A user can't rate more movies than are sure to be out.
    possible = steps < _MOVIES_AT_START
    return users[possible], steps[possible], times[possible]


def _choices(
    random: np.random.RandomState,
    users: Array,
    steps: Array,
    times: Array,
    genres: Array,
    release: Array,
    liking: Array,
) -> Array:
    """Draw each rating's movie by popularity, by taste, and by what the user rated last."""
    popularity = 1 / (4 + random.permutation(_MOVIES))
    appeal = (popularity * (1 + 14 * liking)).astype(np.float32)
    # How much likelier each movie is after each other one. The last row is for a user's first step.
    follows = np.ones((_MOVIES + 1, _MOVIES), np.float32)
    follows[:-1] += 5 * (genres[:, None, :] & genres[None, :, :]).any(axis=2)
    has_sequel = np.flatnonzero(np.arange(1, _MOVIES + 1) % _SERIES_LENGTH)
    follows[has_sequel, has_sequel + 1] = 120
    is_out = (release <= np.arange(_MONTHS)[:, None]).astype(np.float32)
    months = np.searchsorted(_MONTH_STARTS, times, side="right") - 1
    draws = random.random_sample(len(users))
    movies = np.empty(len(users), np.int64)
    previous = np.full(_USERS, _MOVIES)
    for step in range(steps.max() + 1):
        rows = np.flatnonzero(steps == step)
        active = users[rows]
        odds = (appeal[active] * follows[previous[active]] * is_out[months[rows]]).cumsum(axis=1)
        chosen = (odds > (0.9999 * draws[rows] * odds[:, -1]).astype(np.float32)[:, None]).argmax(axis=1)
        movies[rows] = chosen
        previous[active] = chosen
        appeal[active, chosen] = 0
    return movies


def _users_file(random: np.random.RandomState, favourites: Array) -> bytes:
    genders = random.choice(["F", "M"], _USERS)
    ages = random.choice([1, 18, 25, 35, 45, 50, 56], _USERS, p=[0.04, 0.18, 0.35, 0.2, 0.09, 0.08, 0.06])
    # An occupation hints at a taste, so the user's codes are worth learning from.
    hints = random.random_sample(_USERS) < 0.6
    occupations = np.where(hints, favourites.argmax(axis=1), random.randint(21, size=_USERS))
    rows = zip(genders, ages, occupations, random.randint(1, 200, _USERS), strict=True)
    return "".join(
        f"{user}::{gender}::{age}::{occupation}::{zipcode:05}\n"
        for user, (gender, age, occupation, zipcode) in enumerate(rows, 1)
    ).encode()


def _movies_file(genres: Array) -> bytes:
    labels = np.array(_GENRES.split())
    series = [f"{adjective} {noun}" for noun in _NOUNS.split() for adjective in _ADJECTIVES.split()]
    titles = [f"The {name}{part} (synthetic)" for name in series for part in ("", " II", " III")]
    return "".join(
        f"{movie + 1}::{title}::{'|'.join(labels[genres[movie]])}\n" for movie, title in enumerate(titles)
    ).encode()
