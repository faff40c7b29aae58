"""Whatever has happened to a store, what it gives without complaint is what a fresh store gives."""

import random
from contextlib import suppress
from itertools import count

import pytest
from click.testing import CliRunner
from movielens_assets.episodes.accepted import accepted_recipe

from movielens_assets import MovieLensError, evaluate, load_episodes
from movielens_assets.cli.main import main
from movielens_assets.common import progress
from movielens_assets.definitions import build_definitions
from movielens_assets.episodes.staleness import why_outdated
from movielens_assets.store import Store
from movielens_assets_tests.building import (
    DAY,
    JANUARY_2001,
    QUIET,
    as_lists,
    build_plain,
    read_source,
    write_log,
)

MONTHS = ["2001-01", "2001-02", "2001-03"]
MOVIES = [(movie, f"Movie {movie}", f"G{movie % 3}") for movie in range(40)]
RECIPES = [{}, {"history_length": 2}, {"session_gap_minutes": 30}, {"min_user_ratings": 9}]


class Machine:
    """The model is the ratings as of the last build that succeeded, and each month's recipe."""

    def __init__(self, folder, seed):
        self.folder, self.store, self.random = folder, folder / "store", random.Random(seed)
        pairs = self.random.sample([(user, movie) for user in range(6) for movie in range(40)], 240)
        self.unused = iter(pairs)
        self.ratings = [self.new_rating(day) for day in range(0, 88, 1)]
        self.has_stranger, self.accepted, self.recipes = False, None, {}
        self.fresh, self.numbers, self.compared = {}, count(), 0

    def new_rating(self, day):
        return *next(self.unused), self.random.randint(1, 5), JANUARY_2001 + day * DAY

    def log(self):
        return write_log(
            self.folder / "log", self.ratings + [(1, 99, 3, JANUARY_2001)] * self.has_stranger, MOVIES
        )

    def published(self, month, recipe):
        self.accepted, self.recipes[month] = tuple(self.ratings), recipe

    def append(self):
        self.ratings.append(self.new_rating(self.random.choice([20, 50, 80, 100])))

    def shift(self):
        self.ratings = [(*rating[:3], rating[3] + 3 * DAY) for rating in self.ratings]

    def cut(self):
        del self.ratings[-self.random.choice([1, 12]) :]

    def build(self):
        month, recipe = self.random.choice(MONTHS), self.random.choice(RECIPES)
        with suppress(MovieLensError):
            build_plain(self.store, self.log(), month, shrank=self.random.random() < 0.7, **recipe)
            self.published(month, recipe)

    def refused_build(self):
        self.has_stranger = True
        with pytest.raises(MovieLensError):
            build_plain(self.store, self.log(), MONTHS[-1], shrank=True, seed=7)
        self.has_stranger = False

    def interrupted_build(self):
        def interrupt(label, *_):
            if label == "Joining episodes":
                raise KeyboardInterrupt

        with progress.listening(interrupt), pytest.raises(KeyboardInterrupt):
            build_plain(self.store, self.log(), MONTHS[-1], shrank=True, seed=100 + next(self.numbers))

    def read(self):
        with suppress(MovieLensError):
            read_source(self.store, self.log())

    def backfill(self):
        job = build_definitions(self.log(), self.store).resolve_job_def("build_snapshot")
        recipe = accepted_recipe(Store(self.store))
        assert recipe.seed == 0  # not that of a refused or an interrupted build
        for month in MONTHS[:2]:
            with suppress(MovieLensError):
                job.execute_in_process(QUIET, partition_key=month, tags={"dagster/backfill": "b"})
                self.published(month, recipe.to_dict())

    def prune(self):
        assert (
            CliRunner().invoke(main, ["prune", "--superseded", "--yes", "--store", str(self.store)]).exit_code
            == 0
        )

    def compare(self):
        for month in Store(self.store).partitions("episodes"):
            episodes = load_episodes(self.store, month)
            if why_outdated(episodes):
                with pytest.raises(MovieLensError, match="outdated"):
                    scores_of(episodes)
                continue
            key = self.accepted, month, str(self.recipes[month])
            if key not in self.fresh:
                folder = self.folder / f"fresh-{len(self.fresh)}"
                built = build_plain(
                    folder / "store",
                    write_log(folder / "log", self.accepted, MOVIES),
                    month,
                    **self.recipes[month],
                )
                self.fresh[key] = built.version, as_lists(built), scores_of(built)
            assert (episodes.version, as_lists(episodes), scores_of(episodes)) == self.fresh[key]
            self.compared += 1


def scores_of(episodes):
    return episodes.holdout().steps and evaluate(episodes, {"markov": "markov"}).table.to_csv()


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_any_history(tmp_path, seed):
    machine = Machine(tmp_path, seed)
    build_plain(machine.store, machine.log(), MONTHS[0])
    machine.published(MONTHS[0], {})
    steps = [
        "append",
        "append",
        "shift",
        "cut",
        "refused_build",
        "interrupted_build",
        "read",
        "backfill",
        "prune",
    ]
    steps = 2 * (steps + 3 * ["build"])
    machine.random.shuffle(steps)
    for step in steps:
        getattr(machine, step)()
        machine.compare()
    assert machine.compared > len(steps) / 2
