"""The command, as a user runs it: real Dagster and real Ray."""

import ipaddress
import re
import time
from contextlib import suppress

import psutil
import pytest
from click.testing import CliRunner

from movielens_assets import load_episodes
from movielens_assets.cli.main import main
from movielens_assets.ratings.raw_tables import store_recipe
from movielens_assets.store import BuildLog, Store
from movielens_assets_tests.building import (
    COMMAND,
    DAY,
    JANUARY_2001,
    as_lists,
    build_plain,
    data_files,
    run_command,
    write_log,
)
from movielens_assets_tests.processes import started, wait_for
from movielens_assets_tests.reference import assert_matches_reference, read_folder

# Whatever the test runner's environment sets, the product must be quiet by itself.
UNWRAPPED = [
    "RAY_USAGE_STATS_ENABLED",
    "DAGSTER_DISABLE_TELEMETRY",
    "RAY_AUTH_TOKEN",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER",
]


def watched_build(*arguments, **options):
    """Output, the command lines of all processes, and every address that one of them had a socket on."""
    unset = [f"--unset={name}" for name in UNWRAPPED]
    commands, addresses = set(), set()
    with started("env", *unset, COMMAND, *arguments, **options) as build:
        while build.process.poll() is None:
            for process in build.members():
                with suppress(psutil.Error):
                    commands.add(" ".join(process.cmdline()[:3]))
                    addresses |= {
                        end.ip
                        for link in process.net_connections()
                        for end in (link.laddr, link.raddr)
                        if end
                    }
            time.sleep(0.1)
        output, errors = build.process.communicate()
        assert build.process.returncode == 0, errors
        wait_for(lambda: not build.members(), seconds=5)
    return output, errors, " ".join(commands), addresses


@pytest.mark.slow
def test_first_build_is_quiet_and_the_second_does_nothing(tmp_path, demo_folder):
    home = tmp_path / "home"
    home.mkdir()
    options = {"cwd": tmp_path, "env": {"HOME": str(home)}}
    output, errors, commands, addresses = watched_build("build", "demo", **options)
    store = tmp_path / "movielens-store" / "demo"
    episodes = load_episodes(store)
    assert_matches_reference(episodes, demo_folder)
    assert all(text in output for text in ("synthetic", episodes.version, f"{episodes.steps:,}", "Next:"))
    assert not re.sub(r"(?m)^[\w ]+: [1-9]\d?%\n", "", errors)  # nothing but progress
    assert "raylet" in commands
    assert "dashboard.py" not in commands  # the process that asks the metadata addresses
    assert addresses
    assert all(ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses)
    assert list(home.iterdir()) == []

    before = data_files(store)
    output, _, commands, _ = watched_build("build", "demo", **options)
    assert output.startswith("Up to date")
    assert "raylet" not in commands
    assert "gcs_server" not in commands
    assert data_files(store) == before


@pytest.mark.slow
@pytest.mark.realdata
def test_real_ml_1m(tmp_path, real_data):
    output = run_command("build", real_data / "movielens" / "ml-1m", cwd=tmp_path).stdout
    assert all(text in output for text in ("2,999 episodes", "487,650", "22-wide"))
    episodes = load_episodes(tmp_path / "movielens-store" / "ml-1m")
    assert {episode.obs.shape[1] for episode in episodes} == {22}


@pytest.mark.slow
@pytest.mark.realdata
def test_backfilled_snapshots_equal_builds_from_cut_files(tmp_path, real_data):
    folder, store = real_data / "movielens" / "ml-100k", tmp_path / "store"
    late = run_command(
        "backfill", folder, "--from", "1998-01", "--to", "1998-05", "--store", store, env={"TZ": "Asia/Tokyo"}
    )
    early = run_command(
        "backfill",
        folder,
        "--from",
        "1997-07",
        "--to",
        "1998-01",
        "--store",
        store,
        env={"TZ": "America/Adak"},
    )
    assert re.search("1998-04 +reused.*\n1998-05 +built", late.stdout)
    assert re.search("Skipped the months before 1997-09(.|\n)*1998-01 +reused", early.stdout)
    ratings = read_folder(folder)[0]
    for month in BuildLog(Store(store)).periods:
        cut = tmp_path / month
        cut.mkdir()
        for name in ("u.item", "u.user", "u.genre"):
            (cut / name).write_bytes((folder / name).read_bytes())
        in_month = ratings.timestamp.astype("datetime64[s]").dt.to_period("M") <= month
        ratings[in_month].to_csv(cut / "u.data", sep="\t", header=False, index=False)
        expected, backfilled = build_plain(tmp_path / f"store-{month}", cut), load_episodes(store, month)
        assert (backfilled.version, as_lists(backfilled)) == (expected.version, as_lists(expected))
    assert len(BuildLog(Store(store)).periods) == 9


@pytest.mark.slow
def test_a_store_holds_one_source_unless_it_has_moved(tmp_path):
    log = write_log(tmp_path / "here", [(1, 1, 4, JANUARY_2001), (1, 2, 3, JANUARY_2001)])
    version = build_plain(tmp_path / "store", log, ties="file").version
    moved = log.rename(tmp_path / "there")
    (tmp_path / "recipe.toml").write_text('ties = "movie_id"')
    arguments = [
        "build",
        moved,
        "--store",
        tmp_path / "store",
        "--recipe",
        tmp_path / "recipe.toml",
        "--set",
        "ties=file",
    ]
    assert "--source-moved" in run_command(*arguments, expect=1).stderr
    assert version in run_command(*arguments, "--source-moved").stdout
    assert Store(tmp_path / "store").info().source == str(moved)


@pytest.mark.slow
def test_a_refusal_inside_the_run_is_a_short_message_and_keeps_the_recorded_recipe(tmp_path):
    build_plain(tmp_path, "demo")
    done = run_command("build", "demo", "--store", tmp_path, "--set", "min_user_ratings=99999", expect=1)
    assert done.stderr.splitlines()[-1].startswith("Error: min_user_ratings=99999")
    assert store_recipe(Store(tmp_path)).min_user_ratings == 1


@pytest.mark.slow
def test_thin_months_are_skipped_and_the_newest_snapshot_follows_a_build(tmp_path):
    log = write_log(tmp_path / "log", [(1, 1, 4, JANUARY_2001), (1, 2, 3, JANUARY_2001 + 40 * DAY)])
    done = run_command("backfill", log, "--to", "2001-03", "--set", "min_user_ratings=2", cwd=tmp_path)
    assert re.search("2001-01 +skipped.*\n2001-02 +reused.*\n2001-03 +built", done.stdout)
    assert "as of 2001-02" in run_command("build", log, "--set", "seed=5", cwd=tmp_path).stdout
    newest = load_episodes(tmp_path / "movielens-store" / "log")
    assert (newest.as_of, newest.recipe.seed) == ("2001-03", 5)


@pytest.mark.slow
def test_a_month_before_the_first_rating_is_refused(tmp_path):
    done = run_command("build", "demo", "--as-of", "1999-01", cwd=tmp_path, expect=1)
    assert "first month with any is 2023-01" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("build nowhere", "nowhere"),
        ("build demo --set colour=red", "Unknown recipe key 'colour'"),
        ("build demo --recipe missing.toml", "missing.toml"),
        ("build demo --as-of 2023-13", "YYYY-MM"),
        ("build demo --as-of 2999-01", "has not begun"),
        ("build demo --store gs://bucket", "folder or an s3:// prefix"),
        ("backfill demo --from 2023-05 --to 2023-01", "is after"),
        ("list", "There is no store"),
        ("show 1", "There is no store"),
        ("ui", "There is no store"),
    ],
)
def test_mistakes_give_a_short_message_and_leave_nothing(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, arguments.split(), catch_exceptions=False)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_list_and_show(tmp_path, monkeypatch):
    def command(*arguments):
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    monkeypatch.chdir(tmp_path)
    title = "[red]Amélie[/red] \x1b[2J<b>"
    log = write_log("log", [(7, 1, 4, JANUARY_2001), (7, 1, 2, JANUARY_2001 + DAY)], [(1, title, "Drama")])
    old = build_plain("movielens-store/log", log)
    new = build_plain("movielens-store/log", log, session_gap_minutes=30)
    assert re.search(
        f"{old.version} +superseded.*defaults\n.*{new.version} +current.*gap_minutes=30",
        command("list").stdout,
    )
    shown = command("show", "7").stdout
    assert (shown.count("Episode"), shown.count("[red]Amélie[/red]"), "\x1b" in shown) == (2, 2, False)
    assert command("show", "7", "--version", old.version).stdout.count("Episode") == 1
    assert "User 8 has no episode" in command("show", "8").stderr
    build_plain("movielens-store/other", log)
    assert "movielens-store/log\n  movielens-store/other" in command("list").stderr


def test_show_prints_a_screenful_unless_asked_for_all(tmp_path):
    build_plain(
        tmp_path / "store", write_log(tmp_path / "log", [(7, n, 4, JANUARY_2001 + n) for n in range(100)])
    )

    def lines(*flags):
        return (
            CliRunner()
            .invoke(main, ["show", "7", "--store", str(tmp_path / "store"), *flags])
            .stdout.splitlines()
        )

    assert len(lines()) <= 24 < 100 < len(lines("--all"))
    assert lines()[-1] == lines("--all")[-1]
    assert "83 earlier step(s)" in lines()[1]
