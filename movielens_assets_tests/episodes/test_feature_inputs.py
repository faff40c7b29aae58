"""How features, dates, availability and offers are read, what is refused, and what outdates a snapshot."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from movielens_assets.cli import show
from movielens_assets.cli.summary import print_summary
from movielens_assets.common.errors import MovieLensError, NothingLeftError, SourceError
from movielens_assets.defs.episode_metadata import episode_metadata
from movielens_assets.defs.namespace import Namespace
from movielens_assets.episodes.staleness import outdated_snapshots
from movielens_assets_tests.building import as_lists, build_plain, read_source
from movielens_assets_tests.shop import EVENTS, FEATURES, random_shop

LOG = """user_id,item_id,rating,time,device,total
1,7,5,2001-01-10 08:00:00,TV,12.5
1,8,3,2001-01-20 23:59:59,phone,
2,7,1,2001-02-05 10:00:00,tv,3
"""
PLANS = "user_id,plan,valid_from\n1,free,2001-01-01\n1,pro,2001-01-15\n2,free,2001-01-01\n"
OFFERS = """user_id,item_id,event,time,revenue
1,7,seen,2001-01-10 08:00:00,
1,7,buy,2001-01-10 08:10:00,19.5
1,7,buy,2001-01-10 08:20:00,5
1,8,seen,2001-01-10 09:00:00,
2,8,buy,2001-01-10 09:30:00,2
"""


@pytest.fixture
def build(tmp_path):
    def build(month=None, ratings=LOG, users=None, movies=None, **keys):
        (tmp_path / "log").mkdir(exist_ok=True)
        for name, text in {"ratings": ratings, "users": users, "movies": movies}.items():
            if text:
                (tmp_path / "log" / f"{name}.csv").write_text(text)
        return build_plain(tmp_path / "store", tmp_path / "log", month, **keys)

    return build


def decoded(episodes, name):
    encoders = episodes.encoders
    encoder = (
        encoders.user_encoder if name in encoders.user_encoder.vocabularies else encoders.context_encoder
    )
    return encoder.decode(name, episodes.to_pandas()[f"obs:{name}"])


def test_context_has_one_code_for_all_spellings_and_a_clock(build):
    episodes = build(context_columns="device,weekday,hour:number,total:number")
    assert decoded(episodes, "device") == ["TV", "phone", "TV"]
    assert decoded(episodes, "weekday") == ["Wednesday", "Saturday", "Monday"]
    np.testing.assert_array_equal(episodes[0].obs[:, 2:], [[8, 12.5], [23, np.nan], [np.nan, np.nan]])


def test_a_column_called_hour_is_not_derived(build):
    assert decoded(build(ratings=LOG.replace("device", "hour"), context_columns="hour"), "hour")[1] == "phone"


def test_a_file_that_lacks_a_context_column_has_it_unknown_and_repeats_no_row(build, tmp_path):
    build()
    older = "user_id,item_id,rating,time\n1,7,5,2001-01-10 08:00:00\n3,7,2,2001-01-02 00:00:00\n"
    (tmp_path / "log" / "ratings2.csv").write_text(older)
    assert decoded(build(context_columns="device,total:number"), "device") == ["TV", "phone", "TV", None]


def test_rows_that_differ_only_in_their_context_stay_apart(build):
    log = LOG + "1,8,3,2001-01-20 23:59:59,phone,\n1,8,3,2001-01-20 23:59:59,phone,4\n"
    assert build(ratings=log).steps == build(ratings=log, context_columns="device,total:number").steps == 4


def test_parquet_gives_what_csv_gives(tmp_path):
    shop = random_shop(1, requests=True, events=True)
    from_csv = build_plain(tmp_path / "a", shop.write(tmp_path / "csv"), events=EVENTS, **FEATURES)
    (tmp_path / "parquet").mkdir()
    for path in (tmp_path / "csv").iterdir():
        frame = pd.read_csv(path, parse_dates=["time" if path.stem == "ratings" else "valid_from"])
        frame.to_parquet(tmp_path / "parquet" / f"{path.stem}.parquet")
    from_parquet = build_plain(tmp_path / "b", tmp_path / "parquet", events=EVENTS, **FEATURES)
    assert (from_parquet.version, as_lists(from_parquet)) == (from_csv.version, as_lists(from_csv))


def test_a_number_of_the_user_may_come_from_the_log(build):
    assert build(user_columns="total:number").to_pandas()["obs:total"].tolist() == [12.5, 12.5, 3]


def test_a_usual_user_field_may_be_a_number(build):
    episodes = build(users='user_id,Age,gender\n1,"1,5",F\n2,NA,M\n', user_columns="Age:number")
    assert episodes.observation_names == ["gender", "age"]
    np.testing.assert_array_equal(episodes.to_pandas()["obs:age"], [1.5, 1.5, np.nan])


@pytest.mark.parametrize("name", ["valid_from", "Effective From", "dbt_valid_from", "updated_at", "since"])
def test_the_date_column_is_found(build, name):
    columns = {"valid_from": name} if name == "since" else {}
    episodes = build(users=PLANS.replace("valid_from", name), user_columns="plan", columns=columns)
    assert decoded(episodes, "plan") == ["free", "pro", "free"]


@pytest.mark.parametrize(
    ("always", "change", "future"),
    [
        ("", "2001-01-15", "2090-01-01"),
        ("1900-01-01", "2001-01-15 12:00:00", "9999-12-31"),
        ("0001-01-01 00:00:00", "2001-01-15 12:00:00", "9999-12-31 23:59:59"),
        ("01/01/1970", "15/01/2001", "31/12/2099"),
        ("0", "979516800", "4000000000"),
    ],
)
def test_a_row_may_be_dated_long_ago_or_in_the_future(build, always, change, future):
    users = f"user_id,plan,valid_from\n1,free,{always}\n1,pro,{change}\n1,gone,{future}\n2,free,{always}\n"
    episodes = build(users=users, user_columns="plan")
    assert decoded(episodes, "plan") == ["free", "pro", "free"]
    assert episodes.encoders.user_encoder.vocabularies == {"plan": ["free", "pro"]}


def test_a_table_of_latest_rows_is_refused_unless_it_is_accepted(build):
    users = "user_id,plan,updated_at\n1,pro,2001-01-15\n2,free,2001-01-01\n"
    with pytest.raises(
        SourceError, match=r"user_id 1 has a step at 2001-01-10.*history.*columns.valid_from=none"
    ):
        build(users=users, user_columns="plan")
    assert build(users=users).steps == 3  # no step uses the table
    accepted = build(users=users, user_columns="plan", columns={"valid_from": "none"})
    assert (
        build(users=users.replace("01-15", "01-10 08:00:00"), user_columns="plan").version == accepted.version
    )
    with pytest.raises(SourceError, match=r"movies.csv holds only the latest row"):
        build(movies="item_id,genres,updated_at\n7,Toy,2001-03-01\n8,Toy,2001-01-01\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"context_columns": "rating"}, "names 'rating', but that column has another role: rating"),
        ({"context_columns": "time"}, "another role: time"),
        ({"context_columns": "device", "user_columns": "device"}, "another role: user.device"),
        ({"context_columns": "devise"}, "no such column. Its columns without a role are: device, total"),
        ({"context_columns": "device,Device:number"}, "more than once"),
        ({"context_columns": "genres"}, "meaning of its own"),
        ({"context_columns": "device:number"}, r"ratings.csv, line 2: device 'TV' is not a finite number"),
        ({"user_columns": "device:number"}, r"ratings.csv, line 2: device 'TV'"),
        (
            {"ratings": LOG + "2,8,1,2001-02-06 10:00:00,tv,lots\n", "context_columns": "total:number"},
            "line 5: total 'lots'",
        ),
        ({"movies": "id,price\n7,\n8,cheap\n", "movie_columns": "price:number"}, "movies.csv, line 3: price"),
        ({"movies": "id,in_stock\n7,\n8,soon\n"}, "line 3: in_stock 'soon' is not yes or no.*available=none"),
        ({"movies": "id,in_stock\n7,1\n8,0\n", "movie_columns": "in_stock"}, "columns.available=none"),
        ({"movies": "id,title\n7,A\n8,B\n", "columns": {"available": "sold"}}, "no column is called 'sold'"),
        ({"users": PLANS + "2,pro,soon\n"}, "users.csv, line 5: valid_from 'soon'"),
        ({"users": PLANS + "1,team,2001-01-15\n", "user_columns": "plan"}, "one user_id and one time: 1"),
        ({"users": PLANS.replace("valid_from", "since"), "user_columns": "plan"}, "columns.valid_from=NAME"),
        ({"users": "user_id,since\n1,1\n2,1\n", "columns": {"valid_from": "sinse"}}, "names 'sinse'"),
        (
            {
                "users": "user_id,plan,valid_from\n1,pro,2001-01-21\n2,free,2001-01-01\n",
                "user_columns": "plan",
            },
            "2 of the 3 steps come before their id's first row in the users table.*columns.valid_from",
        ),
        (
            {"users": "user_id,device\n1,a\n2,b\n", "user_columns": "device", "context_columns": "device"},
            "The users and the events both have a feature called 'device'",
        ),
        ({"offer_events": "seen"}, "no column is called event"),
        (
            {"ratings": OFFERS, "events": {"seen": 0, "buy": 1}, "offer_events": "sen"},
            "not among the recipe's",
        ),
        ({"ratings": OFFERS, "log_kind": "choices", "offer_events": "seen"}, "choices has no offer_events"),
    ],
)
def test_refusals(build, arguments, message):
    with pytest.raises(MovieLensError, match=message):
        build(**arguments)


@pytest.mark.parametrize("key", ["user_columns", "movie_columns", "context_columns"])
def test_a_category_with_too_many_values_is_advised_to_be_a_number(build, key):
    rows = np.arange(10_001)
    log = pd.DataFrame({"user_id": rows, "item_id": rows, "rating": 1, "time": 10**9, "amount": rows / 4})
    tables = {
        "ratings": log.to_csv(index=False),
        "users": log[["user_id", "amount"]].to_csv(index=False),
        "movies": log[["item_id", "amount"]].to_csv(index=False),
    }
    with pytest.raises(SourceError, match=f"different values of amount.*{key}=amount:number"):
        build(**tables, **{key: "amount"})
    assert build(**tables, **{key: "amount:number"}).observation_names == ["amount"]


def test_only_a_row_from_before_a_snapshots_end_outdates_it(build, tmp_path):
    january, february = (build(month, users=PLANS, user_columns="plan") for month in ("2001-01", "2001-02"))
    for row, outdated in [
        ("2001-03-01", []),
        ("2001-02-01", ["2001-02"]),
        ("2001-01-31", ["2001-01", "2001-02"]),
    ]:
        (tmp_path / "log" / "users.csv").write_text(f"{PLANS}1,FREE,{row}\n")
        assert list(outdated_snapshots(read_source(tmp_path / "store"))) == outdated
    later = f"{PLANS}1,team,2001-02-01\n"
    assert build("2001-01", users=later, user_columns="plan").version == january.version
    assert build("2001-02", users=later, user_columns="plan").version != february.version


def test_undated_availability_changes_no_version(build, tmp_path):
    def versions(episodes):
        return episodes.version, episodes.holdout().version, episodes.encoders.versions

    plain = versions(build("2001-01", movies="id,genres\n7,Toy\n8,Gift\n"))
    for answers, expected in [(("no", ""), [False, True]), (("3", "0"), [True, False])]:
        movies = "id,genres,available\n7,Toy,{}\n8,Gift,{}\n".format(*answers)
        (tmp_path / "log" / "movies.csv").write_text(movies)
        assert outdated_snapshots(read_source(tmp_path / "store")) == {}
        episodes = build("2001-01", movies=movies)
        assert versions(episodes) == plain
        table = episodes.movie_features
        assert table.available[table.rows([7, 8])].tolist() == expected


def test_money_is_credited_to_offers(build):
    keys = {"columns": {"rating": "revenue"}, "offer_events": "seen", "rating_range": "raw"}
    episodes = build(ratings=OFFERS, **keys)
    assert (episodes.log_kind, episodes.allows_repeats) == ("offers", False)
    assert episodes.to_pandas().reward.tolist() == [24.5, 0]
    assert episodes.manifest.credit.unmatched_feedback == 1
    assert build(ratings=OFFERS, credit_minutes=10, **keys).to_pandas().reward.tolist() == [19.5, 0]
    with pytest.raises(NothingLeftError, match="2 are still waiting"):
        build(ratings=OFFERS, credit_minutes=91, **keys)


def test_a_reward_is_the_sum_of_its_events_rewards(build):
    episodes = build(ratings=OFFERS, events={"seen": 1, "buy": 4}, offer_events="seen")
    assert episodes.to_pandas().reward.tolist() == [2.25, 0.25]
    assert episodes.manifest.rewards_out_of_range == 0


def test_a_log_of_choices_keeps_every_event_as_a_step(build):
    keys = {"ratings": OFFERS.replace("seen", "impression"), "events": {"impression": 0, "buy": 1}}
    assert (build(**keys).steps, build(**keys, log_kind="choices").steps) == (2, 5)


def test_show_the_summary_and_the_ui_tell_of_the_features(build, tmp_path, capsys):
    movies = "id,title,price,valid_from\n7,Hat,9.99,2001-01-01\n8,Cap,5,2001-01-25\n"
    keys = {"user_columns": "plan", "movie_columns": "price:number", "context_columns": "device,total:number"}
    episodes = build(users=PLANS, movies=movies, **keys)

    shown = CliRunner().invoke(show.command, ["1", "--store", str(tmp_path / "store")]).output.splitlines()
    assert [line.split()[-6:] for line in shown[-3:]] == [
        ["movie", "plan", "price", "device", "total", "title"],
        ["7", "free", "9.99", "TV", "12.5", "Hat"],
        ["8", "pro", "unknown", "phone", "unknown", "Cap"],
    ]
    print_summary(episodes)
    assert "movies, with 1 step(s) before their id's first row" in capsys.readouterr().out

    metadata = episode_metadata(episodes, Namespace(()))
    assert [list(record.data.values()) for record in metadata["features"].records] == [
        ["plan", "users", "category", "yes", "100.0%", "encoded_users.plan"],
        ["price", "movies", "number", "yes", "66.7%", "encoded_movies.price"],
        [
            "device",
            "events",
            "category",
            "no",
            "100.0%",
            "scaled_ratings.context:device, context_encoder.code",
        ],
        ["total", "events", "number", "no", "66.7%", "scaled_ratings.context:total"],
    ]
    assert set(metadata["dagster/column_lineage"].deps_by_column) == set(episodes.schema.names)
