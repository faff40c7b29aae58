"""The model that scores every movie from a preprocessed observation."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from movielens_assets.arrays import Array
from movielens_assets.observations import ObservationPreprocessor

EXCLUDED_LOGIT = -1e4
_DROPOUT = 0.1
_THREADS = max(1, torch.get_num_threads() - 1)


@contextmanager
def one_core_free() -> Iterator[None]:
    """Torch's threads wait for each other, so on all cores, any other process would stall them all."""
    threads = torch.get_num_threads()
    torch.set_num_threads(min(threads, _THREADS))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Recommender(nn.Module):
    """Embeds the recent movies, weighs each by its place and reward, and adds the other features.

    The same embeddings score the next movie.
    """

    return_scale: Tensor  # the mean and standard deviation of the returns

    def __init__(self, preprocessor: ObservationPreprocessor, action_count: int, width: int) -> None:
        super().__init__()
        self.action_columns = preprocessor.columns["recent_actions"]
        self.reward_columns = preprocessor.columns["recent_rewards"]
        features = np.arange(len(preprocessor.feature_names))
        self.context_columns = np.delete(features, self.action_columns).tolist()
        length = len(features[self.action_columns])

        self.movies = nn.Embedding(action_count, width, padding_idx=0)
        nn.init.normal_(self.movies.weight[1:], std=0.05)
        self.movie_bias = nn.Parameter(torch.zeros(action_count))
        # Each channel starts with its own rate of forgetting, from little but the last movie to a plain mean.
        decay = torch.linspace(0.3, 1, width) ** torch.arange(length - 1, -1, -1)[:, None]
        self.by_place = nn.Parameter(decay / decay.norm(dim=0))
        self.by_reward = nn.Parameter(torch.zeros(length, width))
        self.context = nn.Linear(len(self.context_columns), width)
        nn.init.normal_(self.context.weight, std=0.005)
        nn.init.zeros_(self.context.bias)
        self.norm = nn.LayerNorm(width)
        self.mix = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.dropout = nn.Dropout(_DROPOUT)
        self.value = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1))
        self.register_buffer("return_scale", torch.tensor([0.0, 1.0]))

    def encode(self, obs: Tensor) -> Tensor:
        weights = self.by_place + self.by_reward * (obs[:, self.reward_columns, None] - 0.5)
        history = (self.movies(obs[:, self.action_columns].long()) * weights).sum(dim=1)
        state = self.dropout(self.norm(history + self.context(obs[:, self.context_columns])))
        encoded: Tensor = self.dropout(state + self.mix(state))
        return encoded

    def logits(self, encoded: Tensor) -> Tensor:
        return nn.functional.linear(encoded, self.movies.weight, self.movie_bias)

    def without_recent(self, logits: Tensor, obs: Tensor) -> Tensor:
        """Training rules out rated movies and code 0, so their logits mean nothing and must not be served."""
        ruled_out = nn.functional.pad(obs[:, self.action_columns].long(), (1, 0))
        return logits.scatter_(1, ruled_out, EXCLUDED_LOGIT)

    def values(self, encoded: Tensor) -> Tensor:
        """Expected returns, in the rewards' own unit. Only MARWIL trains them."""
        values: Tensor = self.return_scale[0] + self.return_scale[1] * self.value(encoded)[:, 0]
        return values

    def score(self, obs: Array) -> Array:
        """Logits for a batch of preprocessed observations, without dropout."""
        was_training = self.training
        with torch.no_grad(), one_core_free():
            batch = torch.from_numpy(obs)
            logits = self.without_recent(self.eval().logits(self.encode(batch)), batch)
        self.train(was_training)
        return logits.numpy()

    def to_npz(self) -> bytes:
        file = io.BytesIO()
        weights = {name: tensor.numpy() for name, tensor in self.state_dict().items()}
        np.savez(file, **weights)
        return file.getvalue()

    def load_npz(self, data: bytes) -> None:
        with np.load(io.BytesIO(data), allow_pickle=False) as weights:
            self.load_state_dict({name: torch.from_numpy(weights[name]) for name in weights.files})
