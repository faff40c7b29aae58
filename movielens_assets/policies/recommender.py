"""Defines the network of `bc` and `marwil`."""

import numpy as np
import torch
from torch import Tensor, nn

from movielens_assets.common.arrays import Array
from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.policies.inputs import Inputs, reward_scale_of
from movielens_assets.policies.layers import Dropout, feed_forward
from movielens_assets.policies.network import Network

_DROPOUT = 0.2
_WINDOW = 20
# Stored weights were learned with this split of a history, so it must not change.
_HIGH_REWARD = 0.7
_TRAIT_COUNT = 5


class Recommender(Network):
    """Encodes a state as a weighted sum of its movies' embeddings, followed by one hidden layer.

        state = LayerNorm(recent + whole + context)
        encoded = state + feed_forward(state)

    `recent` weighs each of the last 20 movies by its place and its traits, such as its reward. `whole` is a
    linear function of sums over the history. `context` is a linear function of the rest of the observation.

    At the start of a visit other weights apply, and the times of earlier steps don't count. That is when
    lists are served, so a given history needs no times.

    Args:
        preprocessor: Says where each part of an observation lies.
        action_count: The number of actions, including action 0.
        width: The size of an embedding.
    """

    def __init__(self, preprocessor: ObservationPreprocessor, action_count: int, width: int) -> None:
        super().__init__(action_count, width)
        self._reward_scale = reward_scale_of(preprocessor)
        self.action_columns = preprocessor.columns["recent_actions"]
        columns = np.arange(len(preprocessor.feature_names))
        self.context_columns = np.delete(columns, self.action_columns)
        observed = len(columns[self.action_columns])

        # Each channel starts with its own rate of forgetting, from little but the last movie to a plain mean.
        decay = torch.linspace(0.3, 1, width) ** torch.arange(observed - 1, -1, -1)[:, None]
        # These two weigh the observation's movies, and the third those of a window that may be longer.
        self.by_place = nn.Parameter(decay / decay.norm(dim=0))
        self.by_reward = nn.Parameter(torch.zeros(observed, width))
        self.by_trait = nn.Parameter(torch.zeros(max(observed, _WINDOW), _TRAIT_COUNT, width))
        self.of_history = nn.Parameter(torch.zeros(2 * width, 2 * width + 3))
        self.context = nn.Linear(len(self.context_columns), width)
        nn.init.normal_(self.context.weight, std=0.005)
        nn.init.zeros_(self.context.bias)
        self.norm = nn.LayerNorm(width)
        self.mix = feed_forward(width)
        self.dropout = Dropout(_DROPOUT)

    def encode(self, inputs: Inputs) -> Tensor:
        """Return a vector for each state."""
        of_history = nn.functional.linear(self._history_features(inputs), self.of_history)
        always, at_a_visits_start = of_history.chunk(2, dim=1)
        whole = (always + at_a_visits_start * self.tensor(inputs.new_visit[:, None])) / 5
        context = self.context(self.tensor(inputs.obs[:, self.context_columns]))
        state = self.dropout(self.norm(self._recent(inputs) + whole + context))
        encoded: Tensor = self.dropout(state + self.mix(state))
        return encoded

    def _on_unit_scale(self, rewards: Array) -> Array:
        """Replace raw rewards by their ranks. Amounts of money would drown every other input."""
        return self._reward_scale.ranks(rewards) if self._reward_scale else rewards

    def _recent(self, inputs: Inputs) -> Tensor:
        """Sum the embeddings of the window's movies, with a weight for each place, trait and channel."""
        actions = inputs.last(inputs.step_actions, len(self.by_trait))
        unobserved = len(self.by_trait) - len(self.by_place)
        of_observed = torch.stack([self.by_place, self.by_reward], 1)
        padded = nn.functional.pad(of_observed, (0, 0, 0, 0, unobserved, 0))
        # Both of these have the shape places x rows x channels.
        weights = self.tensor(self._traits(inputs, actions)) @ torch.cat([padded, self.by_trait], dim=1)
        movies: Tensor = self.movies(self.tensor(actions.T.copy())).to(weights.dtype)
        return (movies * weights).sum(dim=0).float()

    def _traits(self, inputs: Inputs, actions: Array) -> Array:
        """Describe each step of the window, in an array of the shape places x rows x traits."""
        length = len(self.by_trait)
        rewards = self._on_unit_scale(inputs.last_rewards(length)) - 0.5
        times = inputs.last(inputs.step_times, length)
        visits = inputs.last(inputs.step_visits, length)
        new_visit = inputs.new_visit[:, None]
        unobserved = length - len(self.by_place)
        is_observed = np.pad(inputs.obs[:, self.action_columns] > 0, [(0, 0), (unobserved, 0)])
        has_the_latest_time = times == times[:, -1:]
        is_of_another_visit = visits != visits[:, -1:]
        traits = np.broadcast_arrays(
            is_observed,  # for by_place
            is_observed * rewards,  # for by_reward
            actions > 0,  # this and the rest for by_trait
            rewards,
            new_visit,
            has_the_latest_time & ~new_visit,
            is_of_another_visit & ~new_visit,
        )
        return np.stack([trait.T for trait in traits], axis=2, dtype=np.float32)

    def _history_features(self, inputs: Inputs) -> Tensor:
        """Summarise each row's history.

        The features are the sum of all its movies, the sum of the highly rewarded ones less the others, its
        length, the length of the visit so far, and a constant.
        """
        lengths = inputs.stop - inputs.start
        high, low = self._sums(inputs) / self.tensor(lengths[:, None]).clamp(min=1).sqrt()
        visit_start = np.searchsorted(inputs.step_visits, inputs.last(inputs.step_visits, 1)[:, 0])
        visit_lengths = np.where(inputs.new_visit, 0, inputs.stop - np.maximum(visit_start, inputs.start))
        counts = np.column_stack([np.log1p(lengths) / 5, np.log1p(visit_lengths) / 3, np.ones(len(inputs))])
        return torch.cat([high + low, high - low, self.tensor(counts.astype(np.float32))], dim=1)

    def _sums(self, inputs: Inputs) -> Tensor:
        """Sum the embeddings of each row's highly rewarded movies, and those of its others.

        The steps are cut wherever a row starts or stops, and each piece is summed once. A row's sum is then
        the difference of two running totals, so a step costs the same however many rows know it.
        """
        cuts, cut_of_bound = np.unique(np.concatenate([inputs.start, inputs.stop]), return_inverse=True)
        is_high = self._on_unit_scale(inputs.settled_rewards) > _HIGH_REWARD
        high_before_cut = np.append(0, np.cumsum(is_high))[cuts]
        actions = np.concatenate([inputs.step_actions[is_high], inputs.step_actions[~is_high]])
        offsets = np.concatenate([high_before_cut, is_high.sum() + cuts - high_before_cut])
        pieces = nn.functional.embedding_bag(
            self.tensor(actions), self.movies.weight, self.tensor(offsets), mode="sum"
        ).view(2, len(cuts), self.movies.embedding_dim)
        total_before_cut = pieces.cumsum(dim=1, dtype=torch.float64) - pieces
        at_start, at_stop = total_before_cut.index_select(1, self.tensor(cut_of_bound)).tensor_split(2, dim=1)
        sums = at_stop - at_start

        # A movie whose feedback was still to come counts on the side of the reward that the row knows.
        rows, steps, rewards = inputs.unsettled
        if len(rows):
            gains = (self._on_unit_scale(rewards) > _HIGH_REWARD).astype(np.float64) - is_high[steps]
            moved = self.movies(self.tensor(inputs.step_actions[steps])) * self.tensor(gains[:, None])
            sums = sums.index_add(1, self.tensor(rows), torch.stack([moved, -moved]))
        return sums.float()
