"""Writes the current format's archive: `python -m movielens_assets_tests.store.freeze`.

Run it just before a format's first release, and never after. The archive holds a synthetic log, its daily
store with a superseded version and a policy, and what that policy recommended.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from movielens_assets import load_episodes
from movielens_assets.store.records import FORMAT_VERSION
from movielens_assets_tests.building import DAY, JANUARY_2001, run_command, write_log

USERS = ["0132", "132", "A1B2C3", "Zoë"]
MOVIES = [f"B{number:05}" for number in range(9)]


def write_synthetic_log(folder):
    steps = np.arange(48)
    write_log(
        folder,
        None,
        [(movie, f"Synthetic Café {n}", ["Toy", "Gift|Toy"][n % 2]) for n, movie in enumerate(MOVIES)],
        [(user, "FM"[n % 2], 18 + n, n, f"0{n}100") for n, user in enumerate(USERS)],
    )
    ratings = {
        "user_id": np.take(USERS, steps % 4),
        "movie_id": np.take(MOVIES, (steps * steps + steps // 5) % 9),
        "rating": 1 + steps % 5,
        "timestamp": JANUARY_2001 + steps // 16 * DAY + steps / 8,
        "propensity": 1 / (2 + steps % 7),
    }
    pd.DataFrame(ratings).to_csv(folder / "ratings.csv", index=False)
    return folder


def freeze(folder):
    log, store = write_synthetic_log(folder / "log"), folder / "store"
    run_command("build", log, "--store", store, "--period", "day", "--set", "observation=candidate")
    superseded = load_episodes(store).version
    run_command("backfill", log, "--store", store)
    run_command("train", "--store", store, "--as-of", "2001-01-02", "--updates", 20, "--width", 8)
    recommended = load_episodes(store, "2001-01-02").policy("bc").recommend(USERS, k=3)
    expected = {"superseded": superseded, "recommended": recommended.to_dict("list")}
    (folder / "expected.json").write_text(json.dumps(expected))
    for bulky in ("dagster-runs", "assets/training_report", "current/training_report"):
        shutil.rmtree(store / bulky)
    return shutil.make_archive(Path(__file__).with_name(f"format-{FORMAT_VERSION}"), "zip", folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="frozen-") as scratch:
        print(freeze(Path(scratch)))
