"""Defines the network of `sasrec`: a causal Transformer over the movies of a user's last steps."""

import numpy as np
import torch
from torch import Tensor, nn

from movielens_assets.common.arrays import Array
from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.policies.inputs import Inputs, covered
from movielens_assets.policies.last_steps import attend_at_last_steps
from movielens_assets.policies.layers import Dropout, feed_forward
from movielens_assets.policies.network import Network

WINDOW = 200
# How many steps back each layer looks. With the step itself they add up to the window, so one pass over a
# history of any length gives every step exactly its own window.
_REACHES = (99, 100)
_BLOCK = max(_REACHES)
_HEADS = 2
_DROPOUT = 0.15
_MASKED = -1e4
# The bias for a distance is stored divided by this, so that it learns as fast as the other weights.
_BIAS_SCALE = 4
_STEPS_AT_ONCE = 4096
_HISTORY_PARTS = ("recent_actions", "recent_rewards", "genres")


class LocalAttention(nn.Module):
    """Lets each step attend to itself and to the steps just before it.

        weights = softmax(query · key / sqrt(head size) + bias[distance])

    The steps of many users lie end to end, in blocks. A block's keys are its own and the previous block's,
    so the cost grows with the number of steps, and not with its square.

    Args:
        width: The size of a step's vector.
        reach: How many earlier steps a step sees.
    """

    HEADS = _HEADS
    MASKED = _MASKED
    distance: Tensor

    def __init__(self, width: int, reach: int) -> None:
        super().__init__()
        self.reach = reach
        self.norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)
        # One head starts near-sighted, and the other far-sighted.
        falloff = torch.linspace(1.5, 0.5, _HEADS)[:, None] * torch.arange(reach + 1.0).log1p()
        self.by_distance = nn.Parameter(-falloff / _BIAS_SCALE)
        distance = _BLOCK + torch.arange(_BLOCK)[:, None] - torch.arange(2 * _BLOCK)
        self.register_buffer("distance", distance, persistent=False)

    def bias(self, distances: Tensor) -> Tensor:
        """Return each head's bias for steps that lie so far back. One that is out of reach is masked."""
        within_reach = distances.clamp(0, self.reach)
        return _BIAS_SCALE * self.by_distance[:, within_reach] + (distances != within_reach) * _MASKED

    def forward(self, steps: Tensor, user_mask: Tensor) -> Tensor:
        """Return what attention adds to each step. `user_mask` is added to the attention logits."""
        head_size = steps.shape[1] // _HEADS
        projected = self.project(self.norm(steps)).view(-1, _BLOCK, 3, _HEADS, head_size)
        queries, keys, values = projected.permute(2, 0, 3, 1, 4).unbind()
        logits = (queries * head_size**-0.5) @ _with_previous_block(keys, dim=2).transpose(2, 3)
        bias = self.bias(self.distance)
        weights = logits.add_(bias.to(logits.dtype)).add_(user_mask).softmax(dim=-1)
        mixed = weights @ _with_previous_block(values, dim=2)
        merged: Tensor = self.merge(mixed.transpose(1, 2).reshape(steps.shape))
        return merged


class Transformer(Network):
    """Encodes a state as the Transformer's output at its last known step, as in Kang and McAuley's SASRec.

    The user's profile, the context, the means of the movies' numbers and `new_visit` are added before the
    last feed-forward block. Rewards and genres aren't read.

    Args:
        preprocessor: Says where each part of an observation lies.
        action_count: The number of actions, including action 0.
        width: The size of an embedding.
    """

    def __init__(self, preprocessor: ObservationPreprocessor, action_count: int, width: int) -> None:
        super().__init__(action_count, width)
        self.profile_columns: list[int] = []
        for part, columns in preprocessor.columns.items():
            if part not in _HISTORY_PARTS:
                self.profile_columns += range(columns.start, columns.stop)
        self.attention = nn.ModuleList(LocalAttention(width, reach) for reach in _REACHES)
        self.mix = nn.ModuleList(feed_forward(width, 2) for _ in _REACHES)
        self.context = nn.Linear(len(self.profile_columns) + 2, width)
        nn.init.normal_(self.context.weight, std=0.02)
        nn.init.zeros_(self.context.bias)
        self.output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width, bias=False))
        nn.init.eye_(self.output.get_parameter("1.weight"))
        self.dropout = Dropout(_DROPOUT)

    def encode(self, inputs: Inputs) -> Tensor:
        """Return a vector for each state."""
        if self.training:
            return self._encode(inputs)
        # Many users' windows at once would outgrow the processor's cache, and then the memory.
        steps_added_by_row = np.minimum(np.abs(np.diff(inputs.stop, prepend=0)), WINDOW)
        lengths = np.minimum(inputs.stop - inputs.start, WINDOW)
        if 2 * steps_added_by_row.sum() > lengths.sum():  # the rows share few steps, as different users do
            windows = inputs.last(inputs.step_actions, WINDOW)
            last_steps = attend_at_last_steps(self, windows, np.maximum(lengths, 1))
            return self._finish(last_steps, self._context(inputs), inputs)
        chunk_of_row = np.cumsum(steps_added_by_row) // _STEPS_AT_ONCE
        chunks = np.split(np.arange(len(inputs)), np.flatnonzero(np.diff(chunk_of_row)) + 1)
        return torch.cat([self._encode(inputs[rows]) for rows in chunks])

    def embed(self, actions: Array) -> Tensor:
        """Return the vector with which each action enters the first layer."""
        embedded: Tensor = self.movies(self.tensor(actions)) * self.movies.embedding_dim**0.5 / 2
        return embedded

    def _context(self, inputs: Inputs) -> Tensor:
        is_empty = inputs.start == inputs.stop
        features = np.column_stack([inputs.obs[:, self.profile_columns], inputs.new_visit, is_empty])
        context: Tensor = self.context(self.tensor(features))
        return context

    def _encode(self, inputs: Inputs) -> Tensor:
        context = self._context(inputs)
        in_windows, users, ends = covered(np.maximum(inputs.start, inputs.stop - WINDOW), inputs.stop)
        padding = (0, _BLOCK - len(in_windows) % _BLOCK)  # never none, so that there is always a block
        steps = self.dropout(self.embed(np.pad(inputs.step_actions[in_windows], padding)).to(context.dtype))
        user_mask = _user_mask(self.tensor(np.pad(users, padding)), context.dtype)

        steps = steps + self.dropout(self.attention[0](steps, user_mask))
        steps = steps + self.dropout(self.mix[0](steps))
        steps = steps + self.dropout(self.attention[1](steps, user_mask))
        # From here on, only each state's last step is needed.
        last_steps = steps.index_select(0, self.tensor(np.maximum(ends - 1, 0)))
        return self._finish(last_steps, context, inputs)

    def _finish(self, last_steps: Tensor, context: Tensor, inputs: Inputs) -> Tensor:
        """Add the context to each state's last step, and apply the last feed-forward block."""
        has_steps = inputs.start < inputs.stop
        states = last_steps * self.tensor(has_steps[:, None]) + context
        states = states + self.dropout(self.mix[1](states))
        encoded: Tensor = self.output(states)
        return encoded


def _user_mask(users: Tensor, dtype: torch.dtype) -> Tensor:
    """Make the mask that keeps a step from attending to another user's steps."""
    of_queries = users.view(-1, _BLOCK)
    of_keys = _with_previous_block(of_queries, dim=1)
    of_keys[0, :_BLOCK] = -1  # the first block has no previous one
    return (of_queries[:, None, :, None] != of_keys[:, None, None]).to(dtype) * _MASKED


def _with_previous_block(blocks: Tensor, dim: int) -> Tensor:
    """Put the block before each block in front of it, along `dim`."""
    return torch.cat([blocks.roll(1, 0), blocks], dim)
