"""Which policy a store serves, and what the gate lets replace it."""

import re
import shlex
import shutil
from pathlib import Path

import dagster as dg
import numpy as np
import pandas as pd
import pytest

from movielens_assets import evaluate, load_episodes
from movielens_assets.common.errors import DamagedFileError, PolicyError
from movielens_assets.defs.factory import build_definitions
from movielens_assets.defs.instance import open_instance
from movielens_assets.policies.promoting import apply_gate
from movielens_assets.policies.promotion import PinnedPolicy, Promotion
from movielens_assets_tests.building import DAY, JANUARY_2001, QUIET, build_plain, tick_of, write_log
from movielens_assets_tests.policies.making import invoke, train, train_and_gate

pytestmark = pytest.mark.slow

GOOD = {"updates": 30, "width": 16, "learning_rate": 0.02}
POOR = {"updates": 1, "width": 2}
CHECK = dg.AssetCheckKey(dg.AssetKey("promoted_policy"), "candidate_was_promoted")


def day(number):
    return f"2001-01-{number:02}"


def visits(number, users=60, movies=40, spoiled=False):
    """A day's ratings. Each user goes round the movies from a place of their own, or at random if spoiled."""
    random = np.random.default_rng(number)
    rows = []
    for user in range(users):
        order = random.permutation(movies) if spoiled else (7 * user + np.arange(movies)) % movies
        start = JANUARY_2001 + (number - 1) * DAY + 20 * user
        rows += [(1000 * number + user, order[step], 4, start + step) for step in range(6)]
    return rows


def build_days(folder, ratings, *numbers, **keys):
    log = write_log(folder / "log", ratings)
    return [build_plain(folder / "store", log, day(number), period="day", **keys) for number in numbers]


@pytest.fixture
def days(tmp_path):
    """Three daily snapshots. The last has no holdout."""
    return build_days(tmp_path, visits(1) + visits(2) + visits(3), 1, 2, 3)


def served(episodes):
    policy = load_episodes(episodes.store.url, episodes.as_of).policy()
    return policy.name, policy.manifest.as_of


def flags(options):
    return [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]


def test_a_better_policy_is_promoted_by_the_paired_figures_of_evaluate(days):
    first, second, newest = days
    assert "first policy" in train_and_gate(first, name="weak", **POOR).reason

    decision = train_and_gate(second, seeds=2, **GOOD)

    assert (decision.outcome, served(newest)) == ("promoted", ("bc", day(2)))
    differences = evaluate(second, ["bc", "weak"]).difference("bc", "weak")
    expected = differences.query("slice == 'all' and metric == 'hr_at_10'").iloc[0]
    (metric,) = decision.comparison.metrics
    assert [metric.difference, *metric.interval] == pytest.approx(
        [expected.value, expected.low, expected.high]
    )
    assert (decision.comparison.steps, decision.comparison.users) == (360, 60)
    assert served(first) == ("weak", day(1))


def test_a_worse_policy_changes_nothing_even_under_the_same_name(days):
    first, second, newest = days
    train_and_gate(first, **GOOD)
    lists = newest.policy().recommend()

    assert train_and_gate(first, **POOR).outcome == "worse"
    assert train_and_gate(second, **POOR).outcome == "worse"
    assert "no steps that neither" in train_and_gate(newest, **POOR).reason
    assert "never promoted" in train_and_gate(second, protocol="leave-last-out", **GOOD).reason

    assert newest.policy("bc").manifest.options.updates == 1
    pd.testing.assert_frame_equal(newest.policy().recommend(), lists)


def test_too_few_users_displace_nothing(tmp_path):
    (first,) = build_days(tmp_path, visits(1) + visits(2, users=49), 1)
    train_and_gate(first, name="weak", **POOR)
    decision = train_and_gate(first, **GOOD)
    assert decision.comparison.metrics[0].difference > 0.1
    assert (decision.outcome, served(first)) == ("untested", ("weak", day(1)))


def test_steps_that_the_promoted_policy_trained_on_are_left_out(tmp_path):
    (partial,) = build_days(tmp_path, visits(1) + visits(2, users=10), 2)
    train_and_gate(partial, **POOR)
    (first,) = build_days(tmp_path, visits(1) + visits(2, users=70), 1)
    comparison = train_and_gate(first, **GOOD).comparison
    assert (comparison.steps, comparison.users) == (360, 60)


def test_a_policy_that_was_tuned_with_until_is_not_judged_on_what_comes_after(days):
    train_and_gate(days[0], **POOR)
    invoke("train", *flags(GOOD), "--until", day(2), "--as-of", day(1), "--store", days[0].store.url)
    assert Promotion.current(days[0].store).manifest.decision.comparison.steps == 360


@pytest.mark.parametrize(
    ("options", "retraining", "outcome"),
    [(GOOD, False, "promoted"), (GOOD, True, "untested"), (GOOD | {"learning_rate": 10.0}, False, "worse")],
)
def test_a_refit_without_a_holdout_must_beat_the_baseline(tmp_path, options, retraining, outcome):
    # Ten of the movies are popular, so a network that too high a learning rate spoils loses to the baseline.
    popular = [(user + 500, *rest) for user, *rest in visits(2, movies=10)]
    first, newest = build_days(tmp_path, visits(1) + visits(2) + popular, 1, 2)
    train_and_gate(first, **options)
    decision = train_and_gate(newest, retraining, **options)
    assert decision.outcome == outcome, decision.reason
    assert served(newest) == ("bc", day(2 if outcome == "promoted" else 1))
    if not retraining:
        assert (decision.comparison.rival, decision.comparison.steps) == ("the baseline popularity", 720)


def test_an_earlier_snapshot_is_never_served_by_a_later_policy(days):
    first, second, newest = days
    train_and_gate(newest, **GOOD)
    with pytest.raises(PolicyError, match=f"trained after {day(2)}"):
        second.policy()

    assert train_and_gate(second, **GOOD).outcome == "untested"

    assert [served(second), served(newest)] == [("bc", day(2)), ("bc", day(3))]
    with pytest.raises(PolicyError, match=f"trained after {day(1)}"):
        first.policy()


def test_train_says_why_and_promote_overrides_and_rolls_back(days):
    first, _, newest = days
    store = ["--store", first.store.url]
    train_and_gate(first, **GOOD)

    printed = invoke("train", *flags(POOR), "--as-of", day(2), *store).stdout

    assert re.search(r"Did not promote bc of 2001-01-02.*HR@10 0.\d+ against .* interval -0", printed)
    with open_instance(first.store) as instance:
        made = instance.get_latest_materialization_event(CHECK.asset_key).asset_materialization
    assert made.metadata["decision"].value in printed
    assert made.metadata["comparison"].records[-1].data["HR@10"] in printed
    invoke(*shlex.split(re.search(r"anyway: movielens-assets (.*)", printed)[1]))
    assert served(newest) == ("bc", day(2))
    assert "It replaces bc of 2001-01-02" in invoke("promote", "bc", "--trained-on", day(1), *store).stdout
    assert served(newest) == ("bc", day(1))
    assert "The promoted policy is bc of 2001-01-01" in invoke("list", *store).stdout
    with pytest.raises(PolicyError, match="no policy 'cb'"):
        invoke("promote", "cb", *store)


def test_a_decision_that_a_rollback_has_overtaken_is_dropped(days):
    first, second, newest = days
    train_and_gate(first, name="weak", **POOR)
    pending = apply_gate(first.store, PinnedPolicy.of(train(second, **GOOD), "bc"))
    invoke("promote", "weak", "--store", first.store.url)
    with pytest.raises(PolicyError, match="Another run decided"):
        pending.publish()
    assert served(newest) == ("weak", day(1))


@pytest.mark.parametrize("harm", ["damaged", "missing"])
def test_a_lost_promotion_is_named_and_promote_mends_it(days, harm):
    train_and_gate(days[0], **POOR)
    pointer = days[0].store.folder / "current/promoted_policy/all.json"
    pointer.unlink() if harm == "missing" else pointer.write_text("{")
    with pytest.raises(DamagedFileError, match=f"is {harm}.*promote NAME"):
        days[0].policy()
    invoke("promote", "bc", "--store", days[0].store.url)
    assert served(days[0]) == ("bc", day(1))


@pytest.mark.parametrize("archive", ["format-1.zip", "format-2.zip"])
def test_a_store_of_an_earlier_release_goes_on_serving_after_a_training(tmp_path, archive):
    pytest.importorskip("torch", reason="needs the rllib extra")
    shutil.unpack_archive(Path(__file__).parents[1] / "store" / archive, tmp_path)
    lists = load_episodes(tmp_path / "store").policy().recommend()
    assert "Did not promote" in invoke("train", *flags(POOR), "--store", tmp_path / "store").stdout
    pd.testing.assert_frame_equal(load_episodes(tmp_path / "store").policy().recommend(), lists)


@pytest.mark.parametrize("removal", ["forget", "prune"])
def test_the_gate_works_without_the_promoted_policys_episodes(tmp_path, removal):
    ratings = [(f"person-{user}", *rest) for number in (1, 2, 3) for user, *rest in visits(number)]
    first, *_ = build_days(tmp_path, ratings, 1, 2, 3)
    train_and_gate(first, updates=10, width=8, learning_rate=0.02)
    train_and_gate(first, **POOR)  # now only the promotion names the first
    store = first.store.url
    if removal == "forget":
        write_log(tmp_path / "log", [row for row in ratings if row[0] != "person-1059"])
        invoke("forget", "person-1059", "--yes", "--store", store)
    else:
        invoke("prune", "--before", day(2), "--yes", "--store", store)
    assert not first.store.has("episodes", first.version)

    second = load_episodes(store, day(2))
    assert second.policy().manifest.options.updates == 10
    decisions = [train_and_gate(second, **options) for options in (POOR, GOOD)]
    assert [(each.outcome, each.comparison.steps) for each in decisions] == [
        ("worse", 360),
        ("promoted", 360),
    ]
    for path in first.store.folder.glob("*/promoted_policy/**/*.json"):
        assert "person" not in path.read_text()


def test_prune_spares_the_promoted_policy_and_not_the_one_before(days):
    first, second, newest = days
    train_and_gate(first, name="weak", **POOR)
    train_and_gate(second, **GOOD)
    with pytest.raises(PolicyError, match="being served"):
        invoke("prune", "--policy", "bc", "--yes", "--store", first.store.url)
    invoke("prune", "--policy", "weak", "--superseded", "--yes", "--store", first.store.url)
    assert served(newest) == ("bc", day(2))
    with pytest.raises(PolicyError, match="trained after"):
        first.policy()


def test_the_asset_alone_judges_the_policy_that_was_trained_last(days):
    train_and_gate(days[1], name="weak", **POOR)
    train(days[0], **GOOD)
    job = build_definitions(store=days[0].store.url).resolve_implicit_global_asset_job_def()
    job.execute_in_process(QUIET, asset_selection=[CHECK.asset_key])
    assert served(days[2]) == ("bc", day(1))


def test_retrain_asks_once_for_each_snapshot_and_reports_a_failure(days):
    first, _, newest = days
    definitions = build_definitions(store=first.store.url)
    job = definitions.resolve_job_def("train_and_promote")
    assert "No policy is promoted" in tick_of(definitions, "retrain").skip_message
    train_and_gate(first, seeds=2, **GOOD)
    (request,) = tick_of(definitions, "retrain").run_requests
    assert request.partition_key == day(2)

    def run(instance, **changes):
        ops = request.run_config["ops"]
        config = {"ops": ops | {"policies": {"config": ops["policies"]["config"] | changes}}}
        job.execute_in_process(QUIET | config, instance, request.partition_key, raise_on_error=False)
        return instance.get_latest_asset_check_evaluation_record(CHECK).evaluation

    with dg.DagsterInstance.ephemeral() as instance:
        failure = run(instance, learning_rate=1e30)
        assert (failure.passed, failure.severity) == (False, dg.AssetCheckSeverity.WARN)
        assert "diverged" in failure.metadata["problem"].value
        assert served(newest) == ("bc", day(1))
        assert run(instance).passed

    assert served(newest) == ("retrained", day(2))
    assert newest.policy(seed=1).manifest.options == first.policy().manifest.options
    assert "has learned all of" in tick_of(definitions, "retrain").skip_message
    invoke("promote", "bc", "--store", first.store.url)
    assert "already judged" in tick_of(definitions, "retrain").skip_message
