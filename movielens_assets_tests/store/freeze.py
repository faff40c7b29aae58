"""Writes the current format's archive: `python -m movielens_assets_tests.store.freeze`.

Run it just before a format's first release, and never after. The archive holds a synthetic shop's log of
offers, with features and credit, and its daily store. That has a superseded version, snapshots that share
files, and two policies, of which one is promoted. `expected.json` has what those read and recommended.
"""

import json
import shutil
import tempfile
from pathlib import Path

from movielens_assets import load_episodes
from movielens_assets.store import BuildLog, Store
from movielens_assets.store.records import FORMAT_VERSION
from movielens_assets_tests.building import as_lists, run_command
from movielens_assets_tests.shop import EVENTS, FEATURES, random_shop

USERS = [1, 2, 3]
RECIPE = [f"--set={key}={','.join(names)}" for key, names in FEATURES.items()]
RECIPE.append(f"--set=events={{{','.join(f'{label}={rating}' for label, rating in EVENTS.items())}}}")


def episodes_of(store):
    """Every value of every version, as JSON would give it back."""
    versions = [entry.episodes for entry in BuildLog(Store(store)).versions()]
    return json.loads(json.dumps({each: as_lists(load_episodes(store, version=each)) for each in versions}))


def lists_of(store):
    """What each policy recommends, and the promoted one."""
    episodes = load_episodes(store)
    policies = {name or "promoted": episodes.policy(name) for name in ("q", "bc", None)}
    return {
        name: policy.recommend(USERS, k=3, context={"device": "tv"}).to_dict("list")
        for name, policy in policies.items()
    }


def freeze(folder):
    shop = random_shop(0, events=True)
    shop.log["request_id"] = shop.log.time  # so that no snapshot ends within a slate, and all can share files
    log, store = shop.write(folder / "log"), folder / "store"
    run_command("build", log, "--store", store, "--period", "day", *RECIPE, "--set", "history_length=2")
    run_command("backfill", log, "--store", store, *RECIPE)
    for algorithm in ("q", "bc"):
        briefly = ["--algorithm", algorithm, "--updates", 20, "--width", 8]
        run_command("train", "--store", store, "--as-of", "2001-01-02", *briefly)
    run_command("promote", "bc", "--store", store)
    expected = {"episodes": episodes_of(store), "lists": lists_of(store)}
    (folder / "expected.json").write_text(json.dumps(expected))
    for bulky in ("dagster-runs", "assets/training_report", "current/training_report"):
        shutil.rmtree(store / bulky)
    return shutil.make_archive(Path(__file__).with_name(f"format-{FORMAT_VERSION}"), "zip", folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="frozen-") as scratch:
        print(freeze(Path(scratch)))
