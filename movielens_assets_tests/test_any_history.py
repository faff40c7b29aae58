"""Whatever has happened to a store, what it gives without complaint is what a fresh store gives."""

import random
from itertools import count

import dagster as dg
import pytest
from click.testing import CliRunner

from movielens_assets import MovieLensError, evaluate, load_episodes
from movielens_assets.cli.main import main
from movielens_assets.cluster import ensure_ray
from movielens_assets.common import progress
from movielens_assets.common.periods import period_end
from movielens_assets.config.recipe import Recipe
from movielens_assets.definitions import build_definitions
from movielens_assets.defs.namespace import SNAPSHOT_ASSETS
from movielens_assets.episodes.staleness import why_outdated
from movielens_assets.ratings.raw_tables import store_recipe
from movielens_assets.store import BuildLog, Store
from movielens_assets_tests.building import DAY, JANUARY_2001, QUIET, as_lists, build_plain, write_log

MONTHS = ["2001-01", "2001-02", "2001-03"]
MOVIES = [(movie, f"Movie {movie}", f"G{movie % 3}") for movie in range(40)]
RECIPES = [{}, {"history_length": 2}, {"session_gap_minutes": 30}, {"min_user_ratings": 9}]


class Machine:
    """The model is the ratings of the last build that succeeded, each month's recipe, and the store's.

    It also knows which builds must be refused, so any other error fails the test.
    """

    def __init__(self, folder, seed):
        self.folder, self.store, self.random = folder, folder / "store", random.Random(seed)
        pairs = self.random.sample([(user, movie) for user in range(6) for movie in range(40)], 240)
        self.unused = iter(pairs)
        self.ratings = [self.new_rating(day) for day in range(0, 88, 1)]
        self.has_stranger, self.accepted, self.recipes, self.recipe = False, (), {}, Recipe()
        self.last_read, self.accepted_loss = (), None
        self.fresh, self.numbers, self.compared = {}, count(), 0

    def new_rating(self, day):
        return *next(self.unused), self.random.randint(1, 5), JANUARY_2001 + day * DAY

    def log(self):
        return write_log(
            self.folder / "log", self.ratings + [(1, 99, 3, JANUARY_2001)] * self.has_stranger, MOVIES
        )

    def published(self, month, recipe, ratings=None):
        self.accepted, self.recipes[month], self.recipe = tuple(ratings or self.ratings), recipe, recipe

    def has_shrunk(self):
        """A large loss is refused, unless the last reading was of these very files and accepted it."""
        lost = {rating[:2] for rating in self.accepted} - {rating[:2] for rating in self.ratings}
        is_accepted = self.accepted_loss == (self.accepted, tuple(self.ratings))
        return len(lost) > 0.05 * len(self.accepted) and not is_accepted

    def was_read(self):
        self.last_read = tuple(self.ratings)
        self.accepted_loss = self.accepted, self.last_read

    def leaves_nothing(self, month, recipe, ratings):
        users = [user for user, _, _, time in ratings if time < period_end(month)]
        return max(map(users.count, users), default=0) < recipe.min_user_ratings

    def run(self, job, month=None, keys=(), only=None, shrank=False, **options):
        ops = {} if only else {"recipe": {"set": list(keys)}, "raw_ratings": {"source_shrank": shrank}}
        config = QUIET | {"ops": {name: {"config": values} for name, values in ops.items()}}
        job = build_definitions(self.log(), self.store, first_month=MONTHS[0]).resolve_job_def(job)
        selection = only and [dg.AssetKey(name) for name in only]
        job.execute_in_process(config, partition_key=month, asset_selection=selection, **options)

    def append(self):
        self.ratings.append(self.new_rating(self.random.choice([20, 50, 80, 100])))

    def shift(self):
        self.ratings = [(*rating[:3], rating[3] + 3 * DAY) for rating in self.ratings]

    def cut(self):
        del self.ratings[-self.random.choice([1, 12]) :]

    def build(self):
        month, keys = self.random.choice(MONTHS), self.random.choice(RECIPES)
        shrank, recipe = self.random.random() < 0.7, Recipe(**keys)
        if self.has_shrunk() and not shrank:
            with pytest.raises(MovieLensError, match="has lost"):
                build_plain(self.store, self.log(), month, **keys)
            return
        self.was_read()
        if self.leaves_nothing(month, recipe, self.ratings):
            with pytest.raises(MovieLensError, match="leave none"):
                build_plain(self.store, self.log(), month, shrank=shrank, **keys)
        else:
            build_plain(self.store, self.log(), month, shrank=shrank, **keys)
            self.published(month, recipe)

    def refused_build(self):
        self.has_stranger = True
        with pytest.raises(MovieLensError, match="unknown_ids"):
            self.run("build_snapshot", MONTHS[-1], ["seed=7", "ending=terminated"], shrank=True)
        self.has_stranger, self.last_read, self.accepted_loss = False, None, None

    def refused_reading(self):
        with pytest.raises(MovieLensError, match="nowhere"):
            self.run("read_source", keys=["seed=8", "columns.time=nowhere"])

    def terminated_build(self):
        def terminate(label, *_):
            if label == "Joining episodes":
                raise dg.DagsterExecutionInterruptedError

        keys = [f"seed={100 + next(self.numbers)}", "min_user_ratings=1"]
        with progress.listening(terminate), pytest.raises(dg.DagsterExecutionInterruptedError):
            self.run("build_snapshot", MONTHS[-1], keys, shrank=True)
        self.was_read()

    def read_with_another_recipe(self):
        if self.has_shrunk():
            with pytest.raises(MovieLensError, match="has lost"):
                self.run("read_source", keys=["history_length=4"])
        else:
            self.run("read_source", keys=["history_length=4"])
            self.was_read()
            self.recipe = self.recipe.updated({"history_length": 4})

    def backfill(self):
        """A backfill's runs take the store's recipe, and the source as it was last read."""
        month, options = self.random.choice(MONTHS[:2]), {"tags": {"dagster/backfill": "b"}}
        if self.last_read is None:  # it has the stranger
            with pytest.raises(MovieLensError, match="unknown_ids"):
                self.run("build_snapshot", month, only=SNAPSHOT_ASSETS, **options)
            return
        self.run("build_snapshot", month, only=SNAPSHOT_ASSETS, **options)
        if self.leaves_nothing(month, self.recipe, self.last_read):
            self.recipes.pop(month, None)
        else:
            self.published(month, self.recipe, self.last_read)

    def prune(self):
        arguments = ["prune", "--superseded", "--yes", "--store", str(self.store)]
        assert CliRunner().invoke(main, arguments).exit_code == 0

    def compare(self):
        assert store_recipe(Store(self.store)) == self.recipe
        assert BuildLog(Store(self.store)).periods == sorted(self.recipes)
        for month in self.recipes:
            episodes = load_episodes(self.store, month)
            if why_outdated(episodes.store, episodes.record):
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
                    **self.recipes[month].to_dict(),
                )
                self.fresh[key] = built.version, as_lists(built), scores_of(built)
            assert (episodes.version, as_lists(episodes), scores_of(episodes)) == self.fresh[key]
            self.compared += 1


def scores_of(episodes):
    return episodes.holdout().steps and evaluate(episodes, {"markov": "markov"}).table.to_csv()


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_any_history(tmp_path, seed):
    ensure_ray()
    machine = Machine(tmp_path, seed)
    build_plain(machine.store, machine.log(), MONTHS[0])
    machine.was_read()
    machine.published(MONTHS[0], Recipe())
    changes = ["append", "append", "shift", "cut"]
    runs = ["refused_build", "refused_reading", "terminated_build", "read_with_another_recipe", "backfill"]
    steps = 2 * [*changes, *runs, "prune", *4 * ["build"]]
    machine.random.shuffle(steps)
    for step in steps:
        getattr(machine, step)()
        machine.compare()
    assert machine.compared > len(steps) / 2
