"""A store with a snapshot for each day, from the command to the schedule."""

import time

import pandas as pd
import pytest

from movielens_assets import load_episodes
from movielens_assets.common.periods import period_at
from movielens_assets.defs.factory import build_definitions
from movielens_assets_tests.building import DAY, QUIET, run_command, tick_of

pytestmark = pytest.mark.slow


def test_a_shops_log_is_backfilled_shown_and_scheduled_by_day(tmp_path):
    noon = int(time.time()) // DAY * DAY + DAY // 2
    days = [period_at(noon - ago * DAY, "day") for ago in (3, 2, 1, 0)]
    log, store = tmp_path / "shop", tmp_path / "store"
    log.mkdir()

    def log_day(number):
        events = {"visitor_id": "Zoë", "sku": ["B1", "B2"], "event": ["view", "buy"], "note": ""}
        times = (noon - (3 - number) * DAY) * 1000 + pd.Series([100, 250])
        pd.DataFrame(events | {"ts": times}).to_csv(log / f"events-{days[number]}.csv", index=False)

    log_day(0), log_day(1)
    options = ["--store", store, "--set", "events={view=0, buy=1}"]
    printed = run_command("backfill", log, "--period", "day", *options).stdout
    for part in (f"events-{days[1]}.csv (2 rows)", "user=visitor_id (text)", "ignored     note", "overlap"):
        assert part in printed
    assert [load_episodes(store, day).steps for day in days[:2]] == [2, 4]
    assert f"{days[1]} 12:00:00.250" in run_command("show", "Zoë", "--store", store).stdout

    log_day(2)
    definitions = build_definitions(store=store, key_prefix="shop")
    requests = tick_of(definitions, "shop_daily_refresh").run_requests
    # The days since the newest snapshot, through today. Midnight may have passed since the test began.
    assert [request.partition_key for request in requests][:3] == days[1:]
    job = definitions.resolve_job_def("shop_build_snapshot")
    result = job.execute_in_process(requests[1].run_config | QUIET, partition_key=days[2])
    assert load_episodes(store).of_user("Zoë")[0].rewards.tolist() == [0, 1] * 3
    read = result.asset_materializations_for_node("shop__raw_ratings")[-1]
    assert "event=event" in read.metadata["columns"].value
    assert f"2 of events-{days[2]}.csv in events-{days[0]}.csv" in read.metadata["overlap"].value
