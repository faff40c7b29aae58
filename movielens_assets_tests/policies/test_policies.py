import shutil
import statistics

import numpy as np
import pandas as pd
import pytest

from movielens_assets.common.errors import PolicyError
from movielens_assets.policies.catalog import Policies
from movielens_assets.store.garbage import plan_removals, remove
from movielens_assets_tests.building import JANUARY_2001, build_plain
from movielens_assets_tests.policies.making import CHAIN, FEBRUARY, scores_of, small, train

torch = pytest.importorskip("torch", reason="needs the rllib extra")
pytestmark = pytest.mark.slow


def weights(dataset, name="bc", seed=0):
    return torch.cat([tensor.ravel() for tensor in dataset.policy(name, seed).network.state_dict().values()])


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    dataset = build_plain(tmp_path_factory.mktemp("trained"), "demo", "2023-10")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("movielens_assets.policies.fitting.MONITORED_STEPS", 100)
        train(dataset)
        train(dataset, seeds=2, algorithm="marwil", updates=100, width=32, learning_rate=0.02)
        train(dataset, algorithm="sasrec", updates=70, width=32, learning_rate=0.02)
    return dataset


def test_all_algorithms_pass_the_baselines(demo):
    scores = {name: values["hr_at_10"] for name, values in scores_of(demo).items()}
    assert list(scores) == ["popularity", "markov", "bc", "marwil", "sasrec"]
    assert min(scores["bc"], scores["marwil"], scores["sasrec"]) > scores["markov"] > scores["popularity"]


def test_the_saved_policies_score_as_they_did_in_training(tmp_path, monkeypatch):
    monkeypatch.setattr("movielens_assets.policies.fitting.MONITORED_STEPS", 10**6)
    dataset = build_plain(tmp_path, "demo", "2023-11")
    logged = [seed.final for seed in train(dataset, 2, updates=2).records("bc")]
    scores = scores_of(dataset)["bc"]
    for metric in ("hr_at_10", "ndcg_at_10"):
        values = [final[f"holdout/{metric}"] for final in logged]
        assert scores[metric] == pytest.approx(statistics.mean(values))
        assert scores[f"{metric}_std"] == pytest.approx(statistics.stdev(values))


def test_each_seed_logs_each_iteration(demo):
    files = Policies.find(demo).manifest.files
    assert [file.name.rpartition("/")[0] for file in files] == [
        "bc/seed-0",
        "marwil/seed-0",
        "marwil/seed-1",
        "sasrec/seed-0",
    ]
    log = pd.read_csv(demo.store.file_url(files[0]))
    assert list(log)[:6] == [
        "iteration",
        "steps",
        "seconds",
        "train/loss",
        "holdout/hr_at_10",
        "holdout/ndcg_at_10",
    ]
    assert log["iteration"].tolist() == list(range(1, 21))
    assert log["train/loss"].iloc[-1] < log["train/loss"].iloc[0]


def test_a_rated_movie_that_the_minimum_counts_removed_is_not_recommended(tmp_path):
    others = [(user, 6, 4, JANUARY_2001 + 50) for user in (2, 3)]
    dataset = small(tmp_path, [*CHAIN, *others, (1, 5, 3, JANUARY_2001 + 50)], min_movie_ratings=2)
    train(dataset, updates=1)
    assert dataset.policy().recommend(1).movie_id.tolist() == [6]


@pytest.mark.parametrize("name", ["bc", "sasrec"])
def test_served_through_rllibs_connector_it_gives_the_same_logits(demo, name):
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

    from movielens_assets.observations.connector import PreprocessObservations

    policy, batch = demo.policy(name), demo.observations(demo.of_user(1)[0])
    module = policy.to_rl_module()
    live = SingleAgentEpisode()
    live.add_env_reset({part: values[-1] for part, values in batch.items()})

    PreprocessObservations(state=policy.preprocessor.to_state())(rl_module=module, batch={}, episodes=[live])
    obs = torch.from_numpy(live.get_observations(-1))[None]
    served = module.forward_inference({"obs": obs})

    np.testing.assert_allclose(served["action_dist_inputs"][0], policy.score(batch)[-1], atol=1e-4)
    ruled_out = {0, *batch["recent_actions"][-1]}
    assert set(np.argsort(policy.score(batch)[-1])[: len(ruled_out)]) == ruled_out
    excluded = torch.from_numpy(~demo.states([1]).allowed)
    masked = module.forward_inference({"obs": obs, "excluded_actions": excluded})["action_dist_inputs"]
    assert torch.equal(masked < -1000, excluded)


def test_a_later_snapshot_that_only_appends_is_accepted(demo, tmp_path):
    shutil.copytree(demo.store.folder, tmp_path / "store")
    later = build_plain(tmp_path / "store", "demo", "2023-11")
    known = demo.action_space.n
    episode = next(episode for episode in later if episode.actions[-1] >= known)
    logits = later.policy()(later.states([episode.user_id]))[0]
    offered = later.encoders.movie_encoder.encode(later.policy().recommend(episode.user_id, k=1000).movie_id)

    assert np.isfinite(logits[:known]).all()
    assert set(offered) == set(range(1, known)) - set(episode.actions)
    assert scores_of(later, trained_on="2023-10")["bc"]["hr_at_10"] > 0.1


def test_a_later_scale_of_rewards_is_converted_to_the_policys(tmp_path):
    ratings = [*CHAIN, (9, 1, 5, JANUARY_2001 + 99), (10, 1, 0.5, FEBRUARY)]
    january = small(tmp_path, ratings, "2001-01")
    train(january, updates=5)
    february = small(tmp_path, ratings)
    assert february.encoders.rating_scaler != january.encoders.rating_scaler
    pd.testing.assert_frame_equal(february.policy().recommend(9), january.policy().recommend(9))


def test_each_version_of_a_snapshot_keeps_its_own_policy(tmp_path):
    ratings = [*CHAIN, (1, 5, 3, FEBRUARY)]
    original = small(tmp_path, ratings, "2001-01")
    first = train(original, updates=1)
    renumbered = small(tmp_path, [*ratings, (9, 4, 3, JANUARY_2001)], "2001-01")
    assert renumbered.policy().trained_on == original.version

    second = train(renumbered, updates=1)
    remove(original.store, plan_removals(original.store, superseded=True))
    for dataset, policies in ((original, first), (renumbered, second)):
        assert dataset.policy("bc").manifest.version == policies.groups["bc"][0]
        assert dataset.policy().recommend(1).empty


def test_a_policy_keeps_its_own_history_length(tmp_path):
    ratings = [*CHAIN, *[(9, movie, 3, FEBRUARY + movie) for movie in range(1, 8)]]
    own = small(tmp_path, ratings)
    train(own, updates=3)
    shorter = small(tmp_path, ratings, history_length=2)
    pd.testing.assert_frame_equal(shorter.policy().recommend(), own.policy().recommend())


def test_the_transformer_trains_whatever_the_history_length(tmp_path):
    dataset = small(tmp_path, [*CHAIN, (9, 1, 3, FEBRUARY)], "2001-01", history_length=5000)
    train(dataset, algorithm="sasrec", updates=1, width=2)
    assert set(dataset.policy().recommend(history=[1]).movie_id) == {2, 3, 4}


def test_a_policy_that_has_seen_the_holdout_is_refused(tmp_path):
    ratings = [*CHAIN, (9, 1, 3, FEBRUARY)]
    train(small(tmp_path, ratings), updates=1)
    with pytest.raises(PolicyError, match="trained on ratings that 2001-01 holds out"):
        scores_of(small(tmp_path, ratings, "2001-01"), trained_on="2001-02")


def test_the_holdout_changes_no_weight_and_the_seed_does(tmp_path):
    datasets = [
        small(tmp_path, CHAIN + later, "2001-01", store=f"{len(later)}")
        for later in ([], [(9, 2, 5, FEBRUARY)])
    ]
    for algorithm in ("bc", "sasrec"):
        for dataset in datasets:
            train(dataset, seeds=2, algorithm=algorithm, updates=4, width=8)
        assert torch.equal(weights(datasets[0], algorithm), weights(datasets[1], algorithm))
        assert not torch.equal(weights(datasets[0], algorithm), weights(datasets[0], algorithm, seed=1))


def test_leave_last_out_policies_never_see_a_last_rating(tmp_path):
    trained = []
    for movie, stars in [(2, 1), (3, 5)]:
        ratings = [*CHAIN, (9, 1, 3, FEBRUARY), (9, movie, stars, FEBRUARY + 1)]
        dataset = small(tmp_path, ratings, store=f"{movie}")
        train(dataset, updates=1)
        for algorithm in ("marwil", "sasrec"):
            train(dataset, updates=4, protocol="leave-last-out", algorithm=algorithm, width=8)
        trained.append(
            torch.cat([weights(dataset, f"{name}-leave-last-out") for name in ("marwil", "sasrec")])
        )
    assert torch.equal(*trained)
    assert list(scores_of(dataset, "leave-last-out")) == ["popularity", "markov", "marwil", "sasrec"]


def test_marwil_learns_the_true_returns(tmp_path):
    dataset = small(tmp_path, CHAIN)
    train(dataset, algorithm="marwil", gamma=0.5, updates=100, width=16)
    policy = dataset.policy("marwil")
    obs = torch.from_numpy(policy.preprocessor.transform_batch(dataset.observations(next(iter(dataset)))))
    values = policy.to_rl_module().compute_values({"obs": obs})[:-1].tolist()
    assert values == pytest.approx([0.875, 1.75, 1.5, 1], abs=0.08)


def test_marwil_prefers_the_better_rated_of_two_equally_common_choices(tmp_path):
    dataset = small(tmp_path, [(user, 1 + user % 2, 1 + 4 * (user % 2), JANUARY_2001) for user in range(20)])
    start = {name: values[:1] for name, values in dataset.observations(next(iter(dataset))).items()}
    odds = {}
    for algorithm in ("bc", "marwil"):
        train(dataset, algorithm=algorithm, updates=60, width=16)
        _, disliked, liked = dataset.policy(algorithm).score(start)[0]
        odds[algorithm] = liked - disliked
    # Advantages are one standard deviation either way, so MARWIL's weights differ by a factor of e².
    assert odds == pytest.approx({"bc": 0, "marwil": 2}, abs=0.3)


def test_more_seeds_reuse_the_earlier_ones(tmp_path):
    dataset = small(tmp_path, CHAIN)
    (first,) = train(dataset, updates=1).records("bc")
    assert train(dataset, seeds=2, updates=1).records("bc")[0] == first  # even its seconds


def test_a_large_log_is_trained_on_a_share_of_its_users(demo):
    from movielens_assets.policies.sampling import sample_users

    steps = sample_users(demo.state_space, demo.steps / 4, np.random.default_rng(0))
    histories = np.split(steps.actions, np.unique(steps.user_start)[1:])
    assert len(histories) == len(demo) // 4
    assert set(map(tuple, histories)) <= {tuple(episode.actions) for episode in demo}


def test_divergence_publishes_nothing(tmp_path):
    dataset = small(tmp_path, CHAIN)
    with pytest.raises(PolicyError, match="diverged"):
        train(dataset, learning_rate=1e30, updates=10)
    assert Policies.find(dataset) is None


@pytest.mark.realdata
def test_bc_passes_markov_on_ml_1m_with_a_tenth_of_its_training(real_data, tmp_path, monkeypatch):
    monkeypatch.setattr("movielens_assets.policies.fitting.MONITORED_STEPS", 100)
    monkeypatch.setattr("movielens_assets.policies.fitting._SCORED_STEPS", 100)
    dataset = build_plain(tmp_path, real_data / "movielens" / "ml-1m", "2000-12")
    train(dataset, updates=250)
    scores = {name: values["hr_at_10"] for name, values in scores_of(dataset).items()}
    assert scores["bc"] > scores["markov"] > 2 * scores["popularity"]
