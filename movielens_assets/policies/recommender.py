"""The network of `bc` and `marwil`."""

import numpy as np
import torch
from torch import Tensor, nn

from movielens_assets.evaluation import liked
from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.policies.inputs import Inputs
from movielens_assets.policies.layers import Dropout, feed_forward
from movielens_assets.policies.network import Network

_DROPOUT = 0.2
_WINDOW = 20
_TRAITS = 5


class Recommender(Network):
    """Weighs each recent movie by its place and traits, and adds the whole history and the other features.

    At the start of a visit the weights are others, and the times of earlier steps don't count. That is when
    lists are served, so a history needs no times.
    """

    def __init__(self, preprocessor: ObservationPreprocessor, action_count: int, width: int) -> None:
        super().__init__(action_count, width)
        self.action_columns = preprocessor.columns["recent_actions"]
        features = np.arange(len(preprocessor.feature_names))
        self.context_columns = np.delete(features, self.action_columns)
        observed = len(features[self.action_columns])

        # Each channel starts with its own rate of forgetting, from little but the last movie to a plain mean.
        decay = torch.linspace(0.3, 1, width) ** torch.arange(observed - 1, -1, -1)[:, None]
        # These two weigh the observation's movies, and the third those of a window that may be longer.
        self.by_place = nn.Parameter(decay / decay.norm(dim=0))
        self.by_reward = nn.Parameter(torch.zeros(observed, width))
        self.by_trait = nn.Parameter(torch.zeros(max(observed, _WINDOW), _TRAITS, width))
        self.of_history = nn.Parameter(torch.zeros(2 * width, 2 * width + 3))
        self.context = nn.Linear(len(self.context_columns), width)
        nn.init.normal_(self.context.weight, std=0.005)
        nn.init.zeros_(self.context.bias)
        self.norm = nn.LayerNorm(width)
        self.mix = feed_forward(width)
        self.dropout = Dropout(_DROPOUT)

    def encode(self, inputs: Inputs) -> Tensor:
        always, at_a_start = nn.functional.linear(self._whole(inputs), self.of_history).chunk(2, dim=1)
        whole = (always + at_a_start * self.tensor(inputs.new_visit[:, None])) / 5
        context = self.context(self.tensor(inputs.obs[:, self.context_columns]))
        state = self.dropout(self.norm(self._recent(inputs) + whole + context))
        encoded: Tensor = self.dropout(state + self.mix(state))
        return encoded

    def _recent(self, inputs: Inputs) -> Tensor:
        length, new_visit = len(self.by_trait), inputs.new_visit[:, None]
        unobserved = length - len(self.by_place)
        actions, rewards = (
            inputs.last(inputs.step_actions, length),
            inputs.last(inputs.step_rewards, length) - 0.5,
        )
        times, visits = inputs.last(inputs.step_times, length), inputs.last(inputs.step_visits, length)
        is_observed = np.pad(inputs.obs[:, self.action_columns] > 0, [(0, 0), (unobserved, 0)])
        is_latest, is_of_another_visit = times == times[:, -1:], visits != visits[:, -1:]
        traits = np.broadcast_arrays(
            is_observed,
            is_observed * rewards,
            actions > 0,
            rewards,
            new_visit,
            is_latest & ~new_visit,
            is_of_another_visit & ~new_visit,
        )
        observed = nn.functional.pad(
            torch.stack([self.by_place, self.by_reward], 1), (0, 0, 0, 0, unobserved, 0)
        )
        by_place = np.stack([trait.T for trait in traits], axis=2, dtype=np.float32)
        weights = self.tensor(by_place) @ torch.cat([observed, self.by_trait], dim=1)
        movies: Tensor = self.movies(self.tensor(actions.T.copy())).to(weights.dtype)
        return (movies * weights).sum(dim=0).float()

    def _whole(self, inputs: Inputs) -> Tensor:
        """The sums of all its movies and of the liked less the others, its length, its visit's, and a 1."""
        lengths = inputs.stop - inputs.start
        good, bad = self._sums(inputs) / self.tensor(lengths[:, None]).clamp(min=1).sqrt()
        began = np.searchsorted(inputs.step_visits, inputs.last(inputs.step_visits, 1)[:, 0])
        of_visit = (inputs.stop - np.maximum(began, inputs.start)) * ~inputs.new_visit
        counts = np.column_stack([np.log1p(lengths) / 5, np.log1p(of_visit) / 3, np.ones(len(inputs))])
        return torch.cat([good + bad, good - bad, self.tensor(counts.astype(np.float32))], dim=1)

    def _sums(self, inputs: Inputs) -> Tensor:
        """Of each row's liked movies, and of its others. A step is read once, however many rows know it."""
        cuts, ends = np.unique(np.concatenate([inputs.start, inputs.stop]), return_inverse=True)
        is_liked = liked.is_liked(inputs.step_rewards)
        liked_before = np.append(0, np.cumsum(is_liked))[cuts]
        actions = np.concatenate([inputs.step_actions[is_liked], inputs.step_actions[~is_liked]])
        offsets = np.concatenate([liked_before, is_liked.sum() + cuts - liked_before])
        pieces = nn.functional.embedding_bag(
            self.tensor(actions), self.movies.weight, self.tensor(offsets), mode="sum"
        ).view(2, len(cuts), self.movies.embedding_dim)
        before = pieces.cumsum(dim=1, dtype=torch.float64) - pieces
        first, last = before.index_select(1, self.tensor(ends)).tensor_split(2, dim=1)
        return (last - first).float()
