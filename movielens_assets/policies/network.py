"""What the networks share: a state becomes a vector, and a movie's score is its product with the movie's."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from movielens_assets.common.arrays import Array
from movielens_assets.policies.inputs import Inputs

EXCLUDED_LOGIT = -1e4
_ALL_CORES_BUT_ONE = max(1, torch.get_num_threads() - 1)


@contextmanager
def torch_threads(most: int = _ALL_CORES_BUT_ONE) -> Iterator[None]:
    """Torch's threads wait for each other, so on all cores, any other process would stall them all."""
    threads = torch.get_num_threads()
    torch.set_num_threads(min(threads, most))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Network(nn.Module):
    """The same embeddings stand for the movies in a history and score the next one."""

    return_scale: Tensor  # the mean and standard deviation of the returns

    def __init__(self, action_count: int, width: int) -> None:
        super().__init__()
        self.movies = nn.Embedding(action_count, width, padding_idx=0)
        nn.init.normal_(self.movies.weight[1:], std=0.05)
        self.movie_bias = nn.Parameter(torch.zeros(action_count))
        self.value = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1))
        self.register_buffer("return_scale", torch.tensor([0.0, 1.0]))

    def encode(self, inputs: Inputs) -> Tensor:
        """A vector for each state."""
        raise NotImplementedError

    def logits(self, encoded: Tensor) -> Tensor:
        return nn.functional.linear(encoded, self.movies.weight, self.movie_bias)

    def values(self, encoded: Tensor) -> Tensor:
        """Expected returns, in the rewards' own unit. Only MARWIL trains them."""
        values: Tensor = self.return_scale[0] + self.return_scale[1] * self.value(encoded)[:, 0].float()
        return values

    def tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self.movie_bias.device)

    def to_npz(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, **{name: tensor.numpy(force=True) for name, tensor in self.state_dict().items()})
        return file.getvalue()

    def load_npz(self, data: bytes) -> None:
        """Weights that format 1 lacks keep their first value, zero, at which they change no score."""
        with np.load(io.BytesIO(data), allow_pickle=False) as stored:
            self.load_state_dict(
                self.state_dict() | {name: torch.from_numpy(stored[name]) for name in stored}
            )
