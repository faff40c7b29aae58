"""The three schedules keep a growing daily log built, retrained and listed, with the real daemon."""

import time

import pandas as pd
import pytest

from movielens_assets import load_episodes
from movielens_assets.common.periods import period_at
from movielens_assets.policies.promotion import Promotion
from movielens_assets.policies.recommendations import Recommendations
from movielens_assets_tests.building import DAY, build_plain, write_log
from movielens_assets_tests.cli.test_ui import REPOSITORY, serving
from movielens_assets_tests.policies.making import train_and_gate
from movielens_assets_tests.processes import wait_for

pytestmark = pytest.mark.slow

SCHEDULES = {
    "daily_refresh": "MOVIELENS_SCHEDULE",
    "retrain": "MOVIELENS_RETRAIN_SCHEDULE",
    "fresh_recommendations": "MOVIELENS_RECOMMEND_SCHEDULE",
}
CHECK = """{ assetNodeOrError(assetKey: {path: ["promoted_policy"]}) { ... on AssetNode {
    assetChecksOrError { ... on AssetChecks { checks {
        executionForLatestMaterialization { evaluation { success severity } } } } } } } }"""


def midnight():
    return int(time.time()) // DAY * DAY


def visits(start, users):
    """Each user goes round 40 movies from a place of their own."""
    return [
        (start + user, (7 * user + step) % 40, 4, start + step) for user in range(users) for step in range(6)
    ]


def test_a_growing_log_is_retrained_and_listed_and_a_spoiled_day_changes_nothing(tmp_path):
    first, second, third = (midnight() - days * DAY for days in (3, 2, 1))
    ratings = visits(first, users=3)
    log = write_log(tmp_path / "log", ratings)
    episodes = build_plain(tmp_path / "store", log, period="day", log_kind="choices")
    train_and_gate(episodes, updates=30, width=16, learning_rate=0.02)
    store = episodes.store

    # On the third day, crawlers swamp the log. A policy that learns from that day has little time for people.
    crawlers = [
        (user, 100 + (user * 37 + step) % 900, 4, third + step) for user in range(300) for step in range(90)
    ]
    ratings += visits(second, users=60) + visits(third, users=60) + crawlers
    write_log(log, ratings)

    with serving(
        "--store", store.url, env=dict.fromkeys(SCHEDULES.values(), "* * * * *"), cwd=tmp_path
    ) as dagster:

        def judged(start):
            """Wait for the gate's decision on a policy of this day or a later one."""

            def decision():
                assert all(run["status"] != "FAILURE" for run in dagster.runs())
                made = Promotion.current(store).manifest.decision
                return made if made.candidate.as_of >= period_at(start, "day") else None

            return wait_for(decision, seconds=900, every=1)

        def newest_lists():
            newest = load_episodes(store.url)
            pointer = store.current("recommendations", newest.as_of)
            if pointer and newest.steps == len(ratings):
                lists = Recommendations.open(store, "recommendations", pointer.version)
                return lists if lists.manifest.uses["episodes"] == newest.version else None
            return None

        def latest_check():
            (check,) = dagster.ask(CHECK)["assetChecksOrError"]["checks"]
            return (check["executionForLatestMaterialization"] or {}).get("evaluation")

        for name in SCHEDULES:
            query = "mutation($s: ScheduleSelector!) { startSchedule(scheduleSelector: $s) { __typename } }"
            dagster.ask(query, s=REPOSITORY | {"scheduleName": name})
        good = judged(second)
        assert good.outcome == "promoted", good.reason

        # Midnight may have passed, and only the newest snapshot is built again.
        ratings += visits(midnight(), users=60)
        write_log(tmp_path / "draft", ratings)
        (tmp_path / "draft/ratings.csv").replace(log / "ratings.csv")
        spoiled = judged(third)
        assert spoiled.outcome == "worse", spoiled.reason
        wait_for(lambda: latest_check() == {"success": False, "severity": "WARN"}, every=1)
        lists = wait_for(newest_lists, seconds=900, every=1)
        dagster.finished(1)

    policy = load_episodes(store.url).policy()
    assert (policy.name, policy.manifest.version) == ("retrained", good.candidate.seeds[0])
    pd.testing.assert_frame_equal(lists.table().to_pandas(), policy.recommend())
