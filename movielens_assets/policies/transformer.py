"""The network of `sasrec`: a causal Transformer over the movies of a user's last steps."""

import numpy as np
import torch
from torch import Tensor, nn

from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.policies.inputs import Inputs, covered
from movielens_assets.policies.layers import Dropout, feed_forward
from movielens_assets.policies.network import Network

WINDOW = 200
# How many steps back each layer looks. With the step itself they add up to the window, so one pass over a
# history of any length gives every step exactly its own window.
_REACHES = (99, 100)
_BLOCK = max(_REACHES)
_HEADS = 2
_DROPOUT = 0.15
_UNSEEN = -1e4
_STEPS_AT_ONCE = 4096


class LocalAttention(nn.Module):
    """Each step attends to itself and the `reach` steps before it, with a learned bias for each distance.

    The steps of many users lie end to end, in blocks. A block's keys are its own and the previous block's.
    """

    distance: Tensor
    out_of_reach: Tensor

    def __init__(self, width: int, reach: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)
        # A quarter of the bias, so that it learns as fast as the rest. The heads start near- and far-sighted.
        falloff = torch.linspace(1.5, 0.5, _HEADS)[:, None] * torch.arange(reach + 1.0).log1p()
        self.by_distance = nn.Parameter(-falloff / 4)
        distance = _BLOCK + torch.arange(_BLOCK)[:, None] - torch.arange(2 * _BLOCK)
        self.register_buffer("distance", distance.clamp(0, reach), persistent=False)
        self.register_buffer("out_of_reach", (distance != self.distance) * _UNSEEN, persistent=False)

    def forward(self, steps: Tensor, other_users: Tensor) -> Tensor:
        size = steps.shape[1] // _HEADS
        projected = self.project(self.norm(steps)).view(-1, _BLOCK, 3, _HEADS, size)
        queries, keys, values = projected.permute(2, 0, 3, 1, 4).unbind()
        weights = (queries * size**-0.5) @ _with_previous_block(keys, dim=2).transpose(2, 3)
        bias = 4 * self.by_distance[:, self.distance] + self.out_of_reach
        weights = weights.add_(bias.to(weights.dtype)).add_(other_users).softmax(dim=-1)
        mixed = weights @ _with_previous_block(values, dim=2)
        merged: Tensor = self.merge(mixed.transpose(1, 2).reshape(steps.shape))
        return merged


class Transformer(Network):
    """A state is the output at its last known step. The profile and `new_visit` join at the end."""

    def __init__(self, preprocessor: ObservationPreprocessor, action_count: int, width: int) -> None:
        super().__init__(action_count, width)
        features = np.arange(len(preprocessor.feature_names))
        self.profile_columns = [
            column
            for part, columns in preprocessor.columns.items()
            if part not in ("recent_actions", "recent_rewards", "genres")
            for column in features[columns].tolist()
        ]
        self.attention = nn.ModuleList(LocalAttention(width, reach) for reach in _REACHES)
        self.mix = nn.ModuleList(feed_forward(width, 2) for _ in _REACHES)
        self.context = nn.Linear(len(self.profile_columns) + 2, width)
        nn.init.normal_(self.context.weight, std=0.02)
        nn.init.zeros_(self.context.bias)
        self.output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width, bias=False))
        nn.init.eye_(self.output.get_parameter("1.weight"))
        self.dropout = Dropout(_DROPOUT)

    def encode(self, inputs: Inputs) -> Tensor:
        if self.training:
            return self._encode(inputs)
        # Many users' windows at once would outgrow the processor's cache, and then the memory.
        added = np.minimum(np.abs(np.diff(inputs.stop, prepend=0)), WINDOW)
        cuts = np.flatnonzero(np.diff(np.cumsum(added) // _STEPS_AT_ONCE)) + 1
        return torch.cat([self._encode(inputs[rows]) for rows in np.split(np.arange(len(inputs)), cuts)])

    def _encode(self, inputs: Inputs) -> Tensor:
        read, users, ends = covered(np.maximum(inputs.start, inputs.stop - WINDOW), inputs.stop)
        padding = (0, _BLOCK - len(read) % _BLOCK)  # never none, so that there is a block
        is_empty = inputs.start == inputs.stop
        context = np.column_stack([inputs.obs[:, self.profile_columns], inputs.new_visit, is_empty])
        added = self.context(self.tensor(context))

        steps = self.movies(self.tensor(np.pad(inputs.step_actions[read], padding)))
        steps = self.dropout((steps * self.movies.embedding_dim**0.5 / 2).to(added.dtype))
        other_users = self._between_users(self.tensor(np.pad(users, padding)), added.dtype)
        for attention, mix in zip(self.attention, self.mix, strict=True):
            steps = steps + self.dropout(attention(steps, other_users))
            if mix is self.mix[-1]:
                lasts = steps.index_select(0, self.tensor(np.maximum(ends - 1, 0)))
                steps = lasts * self.tensor(~is_empty[:, None]) + added
            steps = steps + self.dropout(mix(steps))
        encoded: Tensor = self.output(steps)
        return encoded

    @staticmethod
    def _between_users(users: Tensor, dtype: torch.dtype) -> Tensor:
        """What keeps a step from attending to another user's, or the first block to the last."""
        blocks = users.view(-1, _BLOCK)
        keys = _with_previous_block(blocks, dim=1)
        keys[0, :_BLOCK] = -1
        return (blocks[:, None, :, None] != keys[:, None, None]).to(dtype) * _UNSEEN


def _with_previous_block(blocks: Tensor, dim: int) -> Tensor:
    return torch.cat([blocks.roll(1, 0), blocks], dim)
