"""The return of whole episodes, from a log in which a uniform policy offered one of two products."""

import numpy as np
import pandas as pd
import pytest

from movielens_assets import evaluate
from movielens_assets.common.errors import OptionError
from movielens_assets.evaluation import returns
from movielens_assets.evaluation.bootstrap import Bootstrap
from movielens_assets_tests.building import DAY, build_plain
from movielens_assets_tests.evaluation.plain import FEBRUARY

# Product 1 earns more at once, and product 2 keeps the visitor longer.
BOUGHT = {1: 0.6, 2: 0.3}
STAYS = {1: 0.4, 2: 0.9}
LONGEST = 12


def visits(users, random):
    """Each user has a visit around the turn of the month, and another some days later."""
    for user in range(users):
        for start in (FEBRUARY - 90 + user % 200, FEBRUARY + 3 * DAY):
            for place in range(LONGEST):
                product = int(random.integers(1, 3))
                yield user, product, int(random.random() < BOUGHT[product]), start + 30 * place, 0.5, start
                if random.random() > STAYS[product]:
                    break


@pytest.fixture(scope="module")
def log():
    columns = ["user_id", "movie_id", "rating", "timestamp", "propensity", "start"]
    return pd.DataFrame(visits(1500, np.random.default_rng(0)), columns=columns)


def built(folder, log, **keys):
    log.to_csv(folder / "ratings.csv", index=False)
    return build_plain(folder / "store", folder / "ratings.csv", "2001-01", 3000, repeats="allow", **keys)


@pytest.fixture(scope="module")
def shop(log, tmp_path_factory):
    return built(tmp_path_factory.mktemp("shop"), log, session_gap_minutes=30)


def offering(chance_of_2):
    def policy(batch):
        ids = batch.space.encoders.movie_encoder.decode(np.arange(batch.action_count))
        with np.errstate(divide="ignore"):
            return np.tile(np.log(np.where(ids == 2, chance_of_2, 1 - chance_of_2)), (len(batch), 1))

    return policy


def estimated(episodes, chance_of_2, **options):
    return evaluate(
        episodes, {"mine": offering(chance_of_2)}, protocol="off-policy", temperature=1, **options
    )


def plain_return(episodes, chance_of_2, gamma):
    """Each episode is a list of (product, reward). It gives the return and the effective sample size."""
    weights = [1.0] * len(episodes)
    total = 0
    for place in range(LONGEST):
        earned = 0
        for number, episode in enumerate(episodes):
            if place < len(episode):
                product, reward = episode[place]
                weights[number] *= (chance_of_2 if product == 2 else 1 - chance_of_2) / 0.5
                earned += weights[number] * reward
        total += gamma**place * earned / sum(weights)
    return total, sum(weights) ** 2 / sum(weight**2 for weight in weights)


@pytest.mark.parametrize("gamma", [1, 0.8, 0])
def test_the_return_and_its_resamples_equal_a_plain_computation(shop, log, gamma, monkeypatch):
    monkeypatch.setattr(returns, "_PLACES_AT_ONCE", 5)
    by_user = {user: [] for user in log.user_id}
    for (user, _), visit in log[log.start >= FEBRUARY].groupby(["user_id", "start"]):
        by_user[user].append(list(zip(visit.movie_id, visit.rating, strict=True)))
    episodes = [episode for own in by_user.values() for episode in own]

    result = estimated(shop, 0.65, gamma=gamma)

    scores = result.scores["mine"]
    assert scores["episodes"] == len(episodes)
    assert (scores["return_wpdis"], scores["return_ess"]) == pytest.approx(
        plain_return(episodes, 0.65, gamma)
    )
    times_drawn = Bootstrap(len(by_user)).resampled_sums(np.eye(len(by_user)))[:, 7].astype(int)
    resample = [each for user in np.repeat(result.per_user.user_id, times_drawn) for each in by_user[user]]
    draws = result.estimates["mine"]["all", "return_wpdis"].draws
    assert draws[7] == pytest.approx(plain_return(resample, 0.65, gamma)[0])


def test_the_return_credits_a_policy_for_keeping_its_visitors(shop):
    scores = {chance: estimated(shop, chance).scores["mine"] for chance in (0.3, 0.7)}
    for chance, found in scores.items():
        bought = chance * BOUGHT[2] + (1 - chance) * BOUGHT[1]
        stays = chance * STAYS[2] + (1 - chance) * STAYS[1]
        truth = bought * sum(stays**place for place in range(LONGEST))
        assert found["return_wpdis_low"] < truth < found["return_wpdis_high"]
        assert found["return_wpdis_withheld"] is None
    assert scores[0.7]["ips"] < scores[0.3]["ips"]
    assert scores[0.7]["return_wpdis"] > scores[0.3]["return_wpdis"]


def test_a_collapsed_return_is_withheld_though_the_reward_per_step_is_sound(shop):
    result = estimated(shop, 1.0)
    scores = result.scores["mine"]
    assert (scores["return_wpdis"], scores["return_wpdis_low"], scores["warning"]) == (None, None, None)
    assert "return_wpdis" not in set(result.table.metric)
    assert result.rows("return_wpdis")[1] == ["mine", "-", "withheld: see below"]
    assert "mine: Return of an episode is withheld." in " ".join(result.text().split())


def test_short_episodes_do_not_hide_that_no_long_one_is_like_the_policys(log, tmp_path):
    """Without the long visits that saw only product 2, the effective sample is large and still misleads."""
    by_visit = log.groupby(["user_id", "start"]).movie_id
    is_kept = (by_visit.transform("size") <= 2) | (by_visit.transform("min") == 1)
    scores = estimated(built(tmp_path, log[is_kept], session_gap_minutes=30), 1.0).scores["mine"]
    assert scores["return_ess"] > 100
    assert scores["return_wpdis_withheld"].startswith("Its weights average 0.")


def test_episodes_that_began_before_the_holdout_give_no_return(log, tmp_path):
    scores = estimated(built(tmp_path, log[log.user_id % 200 < 90]), 0.5).scores["mine"]
    assert (scores["episodes"], scores["return_wpdis"], scores["return_ess"]) == (0, None, 0)
    assert scores["return_wpdis_withheld"].startswith("No episode begins in the holdout.")


def test_only_the_off_policy_protocol_takes_a_discount(shop):
    with pytest.raises(OptionError, match="Only the protocol off-policy takes gamma"):
        evaluate(shop, ["random"], gamma=0.9)
