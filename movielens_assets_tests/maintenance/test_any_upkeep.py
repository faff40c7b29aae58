"""After any mix of backfills, appends, corrections, prunes and erasures, a snapshot equals a fresh one."""

import random
from contextlib import suppress

import pandas as pd
import pytest

from movielens_assets import load_episodes
from movielens_assets.common import progress
from movielens_assets.common.periods import period_at, period_range
from movielens_assets.store import BuildLog, Store
from movielens_assets_tests.building import DAY, JANUARY_2001, as_lists, build_plain, write_log
from movielens_assets_tests.maintenance.upkeep import (
    MOVIES,
    backfill,
    command,
    has_own_files,
    scheduled_build,
)

RECIPES = {
    "defaults": {},
    "sessions": {"session_gap_minutes": 30, "same_time": "visible"},
    "minimums": {"min_user_ratings": 4},
    "candidates": {"observation": "candidate"},
    "offers": {
        "events": {"impression": 0, "click": 1},
        "context_columns": ["device"],
        "user_columns": ["plan"],
    },
}
LATE_EVENING = DAY - 600  # so that slates, sessions and feedback reach into the next month


def write_offers(folder, rows):
    """The same rows as slates of impressions, some of them clicked, by users whose plan changes."""
    ratings = pd.DataFrame(rows, columns=["user_id", "movie_id", "rating", "timestamp"])
    shown = ratings.assign(event="impression", device=ratings.movie_id % 3)
    shown["request_id"] = (shown.timestamp - LATE_EVENING) // DAY
    clicked = shown[shown.rating > 3].assign(event="click", timestamp=lambda rows: rows.timestamp + 300)
    write_log(folder, None, MOVIES)
    pd.concat([shown, clicked]).drop(columns="rating").to_csv(folder / "ratings.csv", index=False)
    plans = [
        (user, JANUARY_2001 + day * DAY, ["free", "pro"][(user + day) % 2])
        for user in set(ratings.user_id)
        for day in range(0, 150, 15)
    ]
    pd.DataFrame(plans, columns=["user_id", "valid_from", "plan"]).to_csv(folder / "users.csv", index=False)
    return folder


class Machine:
    """The model is the rows that each snapshot was last built from."""

    def __init__(self, folder, keys, seed):
        self.folder, self.store, self.keys, self.random = folder, folder / "store", keys, random.Random(seed)
        self.rows, self.days, self.users = [], 0, list(range(9))
        self.built, self.fresh, self.saw_a_window = {}, {}, False
        self.append(70)

    def append(self, days=None):
        for day in range(self.days, self.days + (days or self.random.choice([3, 20]))):
            for user in self.random.sample(self.users, 2):
                start = JANUARY_2001 + day * DAY + LATE_EVENING
                for movie in self.random.sample(range(60), self.random.choice([1, 2])):
                    self.rows.append(
                        (user, movie, 1 + len(self.rows) % 5, start + self.random.choice([0, 0, 900]))
                    )
            self.days = day + 1

    def correct(self):
        place = self.random.randrange(10, len(self.rows))
        user, movie, rating, time = self.rows[place]
        self.rows[place] = user, movie, rating % 5 + 1, time

    def log(self, folder="log", rows=None):
        if "events" in self.keys:
            return write_offers(self.folder / folder, rows or self.rows)
        return write_log(self.folder / folder, rows or self.rows, MOVIES)

    @property
    def periods(self):
        return period_range("2001-01", period_at(max(row[3] for row in self.rows), "month"))

    def backfill(self):
        backfill(self.store, self.log(), **self.keys)
        self.built |= dict.fromkeys(self.periods, tuple(self.rows))

    def interrupted_backfill(self):
        def stop(label, done, _):
            if label == "Backfilling" and done == 1:
                raise KeyboardInterrupt

        with progress.listening(stop), suppress(KeyboardInterrupt):
            backfill(self.store, self.log(), **self.keys)
        self.built |= dict.fromkeys([self.periods[0], self.periods[-1]], tuple(self.rows))

    def build(self):
        period = self.random.choice(self.periods)
        build_plain(self.store, self.log(), period, shrank=True, **self.keys)
        self.built[period] = tuple(self.rows)

    def scheduled_build(self):
        scheduled_build(self.store, self.log(), **self.keys)
        self.built[self.periods[-1]] = tuple(self.rows)

    def ask_for_files(self):
        assert load_episodes(self.store, self.random.choice(list(self.built))).files

    def prune(self):
        command("prune", *self.random.choice([[], ["--superseded"]]), "--yes", "--store", self.store)

    def prune_before(self):
        first = sorted(self.built)[:2][-1]
        command("prune", "--before", first, "--yes", "--store", self.store)
        self.built = {period: rows for period, rows in self.built.items() if period >= first}

    def forget(self):
        user = self.users.pop(self.random.randrange(len(self.users)))
        self.rows = [row for row in self.rows if row[0] != user]
        self.log()
        command("forget", user, "--yes", "--store", self.store)
        self.built = {
            period: tuple(row for row in rows if row[0] != user) for period, rows in self.built.items()
        }

    def compare(self):
        assert BuildLog(Store(self.store)).periods == sorted(self.built)
        for period, rows in self.built.items():
            if (period, rows) not in self.fresh:
                name = f"fresh-{len(self.fresh)}"
                fresh = build_plain(self.folder / f"{name}-store", self.log(name, rows), period, **self.keys)
                self.fresh[period, rows] = fresh.version, as_lists(fresh)
            episodes = load_episodes(self.store, period)
            assert (episodes.version, as_lists(episodes)) == self.fresh[period, rows]
            self.saw_a_window |= not has_own_files(episodes)


@pytest.mark.slow
@pytest.mark.parametrize("kind", RECIPES)
def test_any_upkeep(tmp_path, kind):
    machine = Machine(tmp_path, RECIPES[kind], seed=kind)
    machine.backfill()
    machine.compare()
    steps = ["append", "correct", "scheduled_build", "prune"] * 3
    steps += ["backfill", "build", "forget"] * 2 + ["interrupted_backfill", "ask_for_files", "prune_before"]
    machine.random.shuffle(steps)
    for step in steps:
        print(step)
        getattr(machine, step)()
        machine.compare()
    assert machine.saw_a_window or kind in ("minimums", "candidates")
