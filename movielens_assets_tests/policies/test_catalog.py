"""Named policies, and what becomes of them when their records are damaged."""

import re
import shlex
import shutil

import dagster as dg
import pytest

from movielens_assets import evaluate, load_episodes
from movielens_assets.cli.policy_list import print_policies
from movielens_assets.common.errors import DamagedFileError, PolicyError
from movielens_assets.defs.factory import build_definitions
from movielens_assets.defs.namespace import SNAPSHOT_ASSETS
from movielens_assets.policies.catalog import Policies
from movielens_assets.policies.options import TrainingOptions
from movielens_assets.policies.report import build_report
from movielens_assets_tests.building import DAY, JANUARY_2001, QUIET
from movielens_assets_tests.policies.making import FEBRUARY, invoke, scores_of, small, train

pytestmark = pytest.mark.slow

# Each user goes round 40 movies from a place of their own. The last ten users come in February.
ROUNDS = [
    (user, (7 * user + step) % 40, 1 + step % 5, (FEBRUARY if user >= 40 else JANUARY_2001) + step)
    for user in range(50)
    for step in range(12)
]
GOOD, POOR = {"updates": 30, "width": 16, "learning_rate": 0.02}, {"updates": 1, "width": 2}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    dataset = small(tmp_path_factory.mktemp("named"), ROUNDS, "2001-01")
    train(dataset, **GOOD)
    train(dataset, name="weak", **POOR)
    return dataset


@pytest.fixture
def named(original, tmp_path):
    return load_episodes(shutil.copytree(original.store.folder, tmp_path / "store"))


def follow_advice(note):
    program, *arguments = shlex.split(note.rpartition(": ")[2])
    assert program == "movielens-assets"
    invoke(*arguments)


def test_names_are_listed_scored_and_charted_side_by_side(named):
    scores = scores_of(named)
    assert list(scores) == ["popularity", "markov", "bc", "weak"]
    row = rf"^weak +2001-01 +{named.version} +1 +{scores['weak']['hr_at_10']:.3f} +"
    row += "--algorithm bc --width 2 --updates 1$"
    assert re.search(row, invoke("list", "--store", named.store.url).stdout, re.M)
    assert {curve.group for curve in build_report(Policies.find(named)).headline} == {"bc", "weak"}
    with pytest.raises(PolicyError, match="no policy 'waek' for 2001-01, only bc, weak"):
        named.policy("waek")


def test_an_unnamed_run_says_that_it_replaces_a_better_one_and_how_to_keep_that(named):
    good = named.policy()
    assert good.name == "bc"
    (note,) = train(named, updates=1, width=4).notes
    assert f"BETTER one: HR@10 was {good.manifest.score:.3f}" in note

    follow_advice(note)

    assert named.policy("bc-earlier").manifest == good.manifest
    assert train(named, seeds=2, updates=1, width=4).notes == ()


def test_fewer_seeds_say_how_many_were_dropped_and_how_to_get_them_back(named):
    three = train(named, seeds=3, name="weak", **POOR).groups["weak"]

    dropped, advice = train(named, name="weak", **POOR).notes

    assert "dropped 2 seeds of weak" in dropped
    follow_advice(advice)
    assert Policies.find(named).groups["weak"] == three
    dropped, replaced = train(named, seeds=2, name="weak", updates=2, width=2).notes
    assert "dropped 1 seed of weak" in dropped
    assert "--seeds 3" in replaced


def test_a_name_still_serves_after_its_snapshot_grew_and_another_was_trained(tmp_path):
    first = small(tmp_path, ROUNDS)
    train(first, name="live", **POOR)
    grown = small(tmp_path, [*ROUNDS, (50, 1, 3, FEBRUARY + 99)])
    (note,) = train(grown, **POOR).notes
    assert first.version in note
    assert grown.policy("bc").trained_on == grown.version
    assert grown.policy("live").trained_on == first.version


def test_a_name_means_the_same_policy_to_serve_and_to_score(tmp_path):
    ratings = [*ROUNDS, (50, 1, 3, FEBRUARY + 28 * DAY)]
    january = small(tmp_path, ratings, "2001-01")
    train(january, name="live", **POOR)
    february = small(tmp_path, ratings, "2001-02")

    by_name = evaluate(february, ["live"]).scores

    assert by_name == evaluate(february, {"live": february.policy("live")}).scores
    assert by_name["live"]["trained_on"] == january.version


@pytest.mark.parametrize(
    "name", ["", "a/b", "..", "a:b", "=x", "markov", "oracle", "sasrec", "x-leave-last-out", "x" * 65]
)
def test_a_name_that_would_mislead_is_refused(name):
    with pytest.raises(PolicyError, match="name"):
        TrainingOptions(name=name).check()


@pytest.mark.parametrize("harm", ["damaged", "missing"])
@pytest.mark.parametrize("record", ["pointer", "listing", "set", "seed", "weights"])
def test_a_lost_record_is_named_and_training_again_mends_it(named, record, harm, capsys):
    expected, latest, weak = scores_of(named), Policies.find(named).version, named.policy("weak").manifest
    key = {
        "pointer": "current/policies/2001-01.json",
        "listing": f"history/policies/2001-01/{latest}.json",
        "set": f"assets/policies/{latest}/manifest.json",
        "seed": f"assets/policies/{weak.version}/manifest.json",
        "weights": weak.file("weights.npz").key,
    }[record]
    path = named.store.folder / key
    path.unlink() if harm == "missing" else path.write_text("{")

    if (record, harm) != ("listing", "missing"):  # the pointer says all that it did
        with pytest.raises(DamagedFileError, match=f"{key} is {harm}. Train again"):
            scores_of(named)
        print_policies(named.store)
        assert record == "weights" or key in capsys.readouterr().err
        train(named, name="weak", **POOR)
    assert scores_of(named) == expected


@pytest.mark.parametrize("record", ["set", "seed"])
def test_training_another_name_says_what_damage_has_cost(named, record):
    version = Policies.find(named).version if record == "set" else named.policy("weak").manifest.version
    (named.store.folder / f"assets/policies/{version}/manifest.json").unlink()
    trained = train(named, name="third", updates=2, width=2)
    assert list(trained.groups) == ["bc", "third"]
    assert "was damaged" in trained.notes[0]


@pytest.mark.parametrize(
    ("config", "message"), [({"seeds": 0}, "seeds must be"), ({"name": "a/b"}, "name is")]
)
def test_a_mistake_in_the_config_fails_a_whole_run(named, config, message):
    job = build_definitions(store=named.store.url).resolve_implicit_global_asset_job_def()
    with pytest.raises(dg.Failure, match=message):
        job.execute_in_process(
            QUIET | {"ops": {"policies": {"config": config}}},
            partition_key="2001-01",
            asset_selection=[
                dg.AssetKey(name) for name in (*SNAPSHOT_ASSETS, "holdout_episodes", "policies")
            ],
        )
