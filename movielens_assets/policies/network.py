"""Defines what all the networks share: how movies are embedded and scored."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from movielens_assets.common.arrays import Array
from movielens_assets.policies.inputs import Inputs

# This stands for minus infinity where a softmax or its gradient must stay finite.
EXCLUDED_LOGIT = -1e4
# Adam moves a weight by about the learning rate in an update. The repeat logit must move by whole units.
_REPEAT_SCALE = 8
_ALL_CORES_BUT_ONE = max(1, torch.get_num_threads() - 1)


@contextmanager
def torch_threads(most: int = _ALL_CORES_BUT_ONE) -> Iterator[None]:
    """Limit torch's threads. They wait for each other, so on all cores any other process stalls them."""
    threads = torch.get_num_threads()
    torch.set_num_threads(min(threads, most))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def best_device() -> torch.device:
    """Return a CUDA GPU if torch finds one, and otherwise the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Network(nn.Module):
    """Scores movies for states. A subclass says how a state becomes a vector.

        logit(state, movie) = encode(state) · embedding[movie] + bias[movie] + repeat_logit * seen

    `seen` is 1 if the movie is in the state's history. Only a log that allows repeats trains that term. The
    same embeddings stand for the movies of a history, and score the next one.

    If the movies have numbers, such as a price, the logit gains `by_number(encode(state)) · numbers[movie]`.
    So the state decides how much each number counts, and a new price changes the logit without training.

    Args:
        action_count: The number of actions, including action 0.
        width: The size of an embedding.

    Attributes:
        return_scale: The mean and the standard deviation of the training steps' returns.
        by_number: The layer that weighs the movies' numbers, or None if the network reads none.
        last_numbers: The movies' scaled numbers at the end of training, for a state that has no time.
    """

    return_scale: Tensor
    last_numbers: Tensor

    def __init__(self, action_count: int, width: int) -> None:
        super().__init__()
        self.movies = nn.Embedding(action_count, width, padding_idx=0)
        nn.init.normal_(self.movies.weight[1:], std=0.05)
        self.movie_bias = nn.Parameter(torch.zeros(action_count))
        self.repeat_bias = nn.Parameter(torch.zeros(1))
        self.value = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1))
        self.register_buffer("return_scale", torch.tensor([0.0, 1.0]))
        self.by_number: nn.Linear | None = None

    def add_movie_numbers(self, last_numbers: Array) -> None:
        """Add the weights for the movies' numbers, given `MovieNumbers.latest`. They start at zero."""
        self.register_buffer("last_numbers", torch.tensor(last_numbers))
        self.by_number = nn.Linear(self.movies.embedding_dim, last_numbers.shape[1])
        nn.init.zeros_(self.by_number.weight)
        nn.init.zeros_(self.by_number.bias)

    def number_weights(self, encoded: Tensor) -> Tensor:
        """Return how much each of a movie's scaled numbers adds to its logit, with a row for each state."""
        if self.by_number is None:
            return encoded[:, :0]
        weights: Tensor = self.by_number(encoded)
        return weights

    def encode(self, inputs: Inputs) -> Tensor:
        """Return a vector for each state."""
        raise NotImplementedError

    def logits(self, encoded: Tensor) -> Tensor:
        """Return every action's logit, with the movies' last numbers and without the term for seen movies."""
        logits = nn.functional.linear(encoded, self.movies.weight, self.movie_bias)
        if self.by_number is None:
            return logits
        return logits + self.number_weights(encoded) @ self.last_numbers.T

    def repeat_logit(self) -> Tensor:
        """Return what is added to the logit of a movie that the user has seen."""
        return _REPEAT_SCALE * self.repeat_bias

    def values(self, encoded: Tensor) -> Tensor:
        """Return each state's expected return, in the rewards' own unit. Only MARWIL trains this."""
        mean, deviation = self.return_scale
        values: Tensor = mean + deviation * self.value(encoded)[:, 0].float()
        return values

    def start_from(self, counts: Array, repeat_share: float | None) -> None:
        """Start the biases at the log's own rates, so that a rare event needs no update to rank low.

        Args:
            counts: How many steps have each action.
            repeat_share: The share of steps whose movie had been seen, or None if repeats are ruled out.
        """
        self.movie_bias.detach().copy_(torch.from_numpy(np.log1p(counts) / 2))
        if repeat_share is not None:
            log_odds = torch.logit(torch.tensor(repeat_share), eps=1e-4)
            self.repeat_bias.detach().fill_(log_odds / _REPEAT_SCALE)

    def tensor(self, array: Array) -> Tensor:
        """Put an array on the network's device."""
        return torch.as_tensor(array, device=self.movie_bias.device)

    def to_npz(self) -> bytes:
        """Write the weights as NumPy's `.npz`, which needs no pickle."""
        file = io.BytesIO()
        np.savez(file, **{name: tensor.numpy(force=True) for name, tensor in self.state_dict().items()})
        return file.getvalue()

    def load_npz(self, data: bytes) -> None:
        """Read stored weights. Any that an older format lacks stay zero, at which they change no score."""
        with np.load(io.BytesIO(data), allow_pickle=False) as stored:
            weights = {name: torch.from_numpy(stored[name]) for name in stored}
        if "last_numbers" in weights:
            self.add_movie_numbers(weights["last_numbers"].numpy())
        self.load_state_dict(self.state_dict() | weights)
