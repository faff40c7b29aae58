"""The networks and losses, against plain references. Their weights are random, so every input matters."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces

from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.observations.history import History
from movielens_assets.observations.seen import SeenActions
from movielens_assets.policies.inputs import Inputs, StateReader
from movielens_assets_tests.building import JANUARY_2001
from movielens_assets_tests.policies.making import small

torch = pytest.importorskip("torch", reason="needs the rllib extra")

MOVIES = 400
PREPROCESSOR = ObservationPreprocessor(
    spaces.Dict(recent_actions=spaces.Box(0, MOVIES, (1,), np.int32), recent_rewards=spaces.Box(0, 1, (1,)))
)


def scrambled(algorithm, preprocessor=PREPROCESSOR, action_count=MOVIES):
    from movielens_assets.policies.learner import NETWORKS

    torch.manual_seed(0)
    network = NETWORKS[algorithm](preprocessor, action_count, 8).eval().requires_grad_(False)
    for weights in network.parameters():
        weights.normal_(std=0.4)
    return network


def inputs_of(actions, start, stop):
    obs, unread = np.zeros((len(stop), 2), np.float32), [None] * 3
    return Inputs(obs, np.zeros(len(stop), bool), start, stop, actions, *unread)


def plainly_encoded(network, history):
    """One user's last 200 steps, with a whole matrix of attention."""
    steps = network.movies(torch.from_numpy(history[-200:])) * 8**0.5 / 2
    distance = torch.arange(len(steps))[:, None] - torch.arange(len(steps))
    for layer, (attention, reach) in enumerate(zip(network.attention, (99, 100), strict=True)):
        queries, keys, values = attention.project(attention.norm(steps)).view(-1, 3, 2, 4).permute(1, 2, 0, 3)
        bias = 4 * attention.by_distance[:, distance.clamp(0, reach)]
        bias = bias.masked_fill((distance < 0) | (distance > reach), -torch.inf)
        mixed = torch.nn.functional.scaled_dot_product_attention(queries, keys, values, bias)
        steps = steps + attention.merge(mixed.transpose(0, 1).flatten(1)) + network.context.bias * layer
        steps = steps + network.mix[layer](steps)
    return network.output(steps[-1])


def test_many_states_in_one_pass_equal_each_ones_own_window():
    network, random = scrambled("sasrec"), np.random.default_rng(0)
    lengths = np.array([1, 99, 100, 650, 3, 201, *[300] * 20])
    actions = random.integers(1, MOVIES, lengths.sum())
    users = np.append(np.arange(len(lengths)), random.integers(len(lengths), size=60))
    start = (np.cumsum(lengths) - lengths)[users]
    stop = start + np.append(lengths, random.integers(1, lengths[users[len(lengths) :]] + 1))

    expected = [plainly_encoded(network, actions[a:b]) for a, b in zip(start, stop, strict=True)]

    # These rows share few steps, so `encode` takes the way for last steps. `_encode` is the one pass.
    for encode in (network.encode, network._encode):
        encoded = encode(inputs_of(actions, start, stop))
        torch.testing.assert_close(encoded, torch.stack(expected), atol=1e-4, rtol=1e-4)


def test_the_transformer_sees_exactly_the_200_steps_before_a_step():
    network, actions = scrambled("sasrec").double(), np.random.default_rng(0).integers(1, MOVIES - 1, 500)
    inputs = inputs_of(actions, np.zeros(501, np.int64), np.arange(501))
    inputs = replace(inputs, obs=inputs.obs.astype(np.float64))
    changed = replace(inputs, step_actions=actions + (np.arange(500) == 150))

    differs = (network.encode(inputs) != network.encode(changed)).any(dim=1)

    assert differs.nonzero().ravel().tolist() == list(range(151, 351))


@pytest.mark.parametrize("same_time", ["hidden", "visible"])
def test_no_score_depends_on_its_own_step_a_later_one_or_a_hidden_one(tmp_path, same_time):
    from movielens_assets.policies.scorer import Scorer

    seconds = [0, 1, 2, 2, 2, 3, 9000, 9000, 9001]
    ratings = [
        (user, user + n, 1 + n % 5, JANUARY_2001 + at) for user in (1, 2) for n, at in enumerate(seconds)
    ]
    space = small(tmp_path, ratings, same_time=same_time, ties="file").state_space
    (steps,) = space.histories()
    reader = StateReader(space.layout, space.encoders, space.hides_same_time)
    for algorithm in ("bc", "sasrec"):
        scorer = Scorer(scrambled(algorithm, reader.preprocessor, space.action_count), reader, space.repeats)
        scores = scorer(space.before(steps, steps.rows))
        for step, at in enumerate(seconds):
            other = replace(steps, actions=steps.actions + (steps.rows == step))
            differs = (scorer(space.before(other, steps.rows)) != scores).any(axis=1)
            knows = [later > at if same_time == "hidden" else n > step for n, later in enumerate(seconds)]
            assert differs.tolist() == knows + [False] * len(seconds)

        states = space.before(steps, steps.rows)
        flipped = scorer(replace(states, new_visit=~states.new_visit))
        assert (flipped != scores).any(axis=1).tolist() == [same_time == "hidden"] * len(states)


def test_the_sums_over_histories_that_share_steps():
    network, random = scrambled("bc"), np.random.default_rng(0)
    actions, rewards = random.integers(1, MOVIES, 30), random.choice([0, 0.5, 0.75, 1], 30)
    start, stop = np.array([10, 0, 10, 10, 0, 30]), np.array([30, 10, 10, 17, 4, 30])
    sums = network._sums(replace(inputs_of(actions, start, stop), settled_rewards=rewards))
    for row, known in enumerate(map(slice, start, stop)):
        for side, chosen in enumerate([rewards[known] >= 0.75, rewards[known] < 0.75]):
            torch.testing.assert_close(sums[side, row], network.movies.weight[actions[known][chosen]].sum(0))


def five_states(repeats=False):
    """Row i has seen the action i + 1."""
    log, start, stop = History(np.arange(1, 6), *[None] * 5), np.arange(5), np.arange(1, 6)
    seen = SeenActions(log, start, stop, MOVIES)
    space = SimpleNamespace(repeats=repeats, catalogue=SimpleNamespace(has_unavailable=False))
    return SimpleNamespace(log=log, start=start, stop=stop, time=stop, seen=seen, space=space)


def exact_log_probabilities(network, encoded, actions, repeats=False):
    logits = network.logits(encoded).index_fill(1, torch.tensor(0), -torch.inf)
    is_seen = torch.nn.functional.one_hot(torch.arange(1, 6), MOVIES).bool()
    if repeats:
        logits = logits + is_seen * network.repeat_logit()
    else:
        is_seen[range(5), actions] = False
        logits = logits.masked_fill(is_seen, -torch.inf)
    return logits.log_softmax(1)[range(5), actions]


def softmax_of(size):
    from movielens_assets.policies.losses import SampledSoftmax

    counts = 10**6 // np.arange(1, MOVIES + 1) ** 2
    return SampledSoftmax(counts, np.arange(MOVIES) > 0, np.random.default_rng(0), size)


@pytest.mark.parametrize("repeats", [False, True])
def test_a_small_catalogues_softmax_is_exact_with_its_gradient(repeats):
    network, actions = scrambled("bc"), np.array([1, 7, 7, 2, 399])
    encoded = torch.randn(5, 8, requires_grad=True)
    ours = softmax_of(511).log_probabilities(network, encoded, five_states(repeats), actions)
    exact = exact_log_probabilities(network, encoded, actions, repeats)
    torch.testing.assert_close(ours, exact)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), encoded) for each in (ours, exact)))


def test_the_sampled_softmax_estimates_its_sum_without_bias():
    network, actions, softmax = scrambled("bc"), np.array([1, 7, 7, 2, 399]), softmax_of(60)
    encoded, states = torch.randn(5, 8) / 2, five_states()
    assert len(set(softmax.draw())) == 60
    draws = torch.stack([softmax.log_probabilities(network, encoded, states, actions) for _ in range(1000)])
    exact = exact_log_probabilities(network, encoded, actions)
    torch.testing.assert_close((-draws).exp().mean(0), (-exact).exp(), rtol=0.03, atol=0)


@pytest.mark.slow
def test_marwils_loss_is_rllibs_with_three_other_settings():
    from ray.rllib.algorithms.marwil import MARWILConfig

    from movielens_assets.policies.losses import Marwil

    config = MARWILConfig().training(
        beta=0.7,
        vf_coeff=1 / 4,
        moving_average_sqd_adv_norm_start=4.0,
        moving_average_sqd_adv_norm_update_rate=0.01,
    )
    learner = config.build_learner(spaces={"default_policy": (spaces.Box(-9, 9, (3,)), spaces.Discrete(5))})
    module, ours = learner.module["default_policy"], Marwil(0.7, 4.0)
    for _ in range(3):
        batch = {
            "obs": torch.randn(50, 3),
            "actions": torch.randint(5, (50,)),
            "value_targets": torch.randn(50),
        }
        out = module.forward_train(batch)
        theirs = learner.compute_loss_for_module(
            module_id="default_policy", config=config, batch=batch, fwd_out=out
        )
        chosen = out["action_dist_inputs"].log_softmax(1)[range(50), batch["actions"]]
        losses = ours.losses(chosen, module.compute_values(batch), batch["value_targets"])
        torch.testing.assert_close(losses["loss"], theirs)


def test_one_click_in_ten_thousand_steps_has_a_bounded_weight():
    from movielens_assets.policies.losses import Marwil

    returns = (torch.arange(10_000) == 0).float()
    losses = Marwil(1.0, returns.var().item()).losses(-torch.ones(10_000), torch.zeros(10_000), returns)
    assert losses["policy_loss"] == pytest.approx((9_999 + 100) / 10_000)


def test_dropout_drops_its_share_and_keeps_the_mean():
    from movielens_assets.policies.layers import Dropout

    torch.manual_seed(0)
    kept = Dropout(0.25)(torch.ones(333, 301))
    assert ((kept == 0).float().mean(), kept.mean()) == pytest.approx((0.25, 1), abs=0.01)
