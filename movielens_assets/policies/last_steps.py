"""Runs `sasrec`'s attention for only the last step of each history, which is all that a list needs.

Training and evaluation want every step's output, and get them in one pass over a history. For one output a
history, most of that pass is wasted. This gives the same numbers, with three savings:

- The first layer's queries, keys and values depend only on the movie, so each movie is projected once.
- The first layer's output is needed only for the steps that the last one can see.
- The second layer has one query. Moving its projections to that side spares those of all the other steps.
"""

from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from torch import Tensor, nn

from movielens_assets.common.arrays import Array

if TYPE_CHECKING:
    from movielens_assets.policies.transformer import LocalAttention, Transformer

# So many steps stay in the processor's cache.
_STEPS_AT_ONCE = 2048


def attend_at_last_steps(network: "Transformer", windows: Array, lengths: Array) -> Tensor:
    """Return each window's last step after both layers of attention.

    Args:
        network: The network, in `eval` mode.
        windows: A row of actions for each history, newest last, padded in front.
        lengths: How many steps each row has. It is at least 1.
    """
    first, second = (cast("LocalAttention", layer) for layer in network.attention)
    movies, places = np.unique(windows, return_inverse=True)
    places = places.reshape(windows.shape)
    embedded = network.embed(movies)
    projected = first.project(first.norm(embedded))
    positions = torch.arange(windows.shape[1], device=embedded.device)
    first_bias = first.bias(positions[-(second.reach + 1) :, None] - positions)
    second_bias = second.bias(positions[: second.reach + 1].flip(0))

    outputs = embedded.new_empty(len(windows), embedded.shape[1])
    # Rows of like length go together, so that little of the work is spent on padding.
    order = np.argsort(-lengths, kind="stable")
    done = 0
    while done < len(order):
        longest = int(lengths[order[done]])
        rows = order[done : done + max(1, _STEPS_AT_ONCE // longest)]
        done += len(rows)
        seen = min(longest, second.reach + 1)
        steps = network.tensor(places[rows, -longest:])
        is_padding = np.arange(longest, 0, -1) > lengths[rows, None]
        padding_mask = network.tensor(is_padding * np.float32(first.MASKED))

        mask = first_bias[:, -seen:, -longest:]
        if is_padding.any():
            mask = mask + padding_mask[:, None, None]
        hidden = nn.functional.embedding(steps[:, -seen:], embedded)
        hidden += _attend(first, nn.functional.embedding(steps, projected), mask)
        hidden += network.mix[0](hidden)
        mask = second_bias[:, -seen:] + padding_mask[:, None, -seen:]
        outputs[network.tensor(rows)] = hidden[:, -1] + _attend_from_last(second, hidden, mask)
    return outputs


def _attend(layer: "LocalAttention", projected: Tensor, mask: Tensor) -> Tensor:
    """Return what a layer adds to each row's last steps, of which `mask` has a row for each."""
    rows, length, _ = projected.shape
    count = mask.shape[-2]
    queries, keys, values = projected.view(rows, length, 3, layer.HEADS, -1).permute(2, 0, 3, 1, 4).unbind()
    mask = mask.expand(rows, layer.HEADS, count, length)
    mixed = nn.functional.scaled_dot_product_attention(queries[:, :, -count:], keys, values, mask)
    merged: Tensor = layer.merge(mixed.transpose(1, 2).flatten(2))
    return merged


def _attend_from_last(layer: "LocalAttention", steps: Tensor, mask: Tensor) -> Tensor:
    """Return what a layer adds to each row's last step.

    A query's product with a step's key is the step's product with `query @ key_weights`. The keys' bias adds
    the same to every logit, so it drops out. The weights sum to 1, so the steps are mixed before they are
    projected to values.
    """
    width = steps.shape[2]
    query_weights, key_weights, value_weights = layer.project.weight.view(3, layer.HEADS, -1, width)
    query_bias, _, value_bias = layer.project.bias.view(3, layer.HEADS, -1)
    normed = layer.norm(steps)
    queries = torch.einsum("rw,hdw->rhd", normed[:, -1], query_weights) + query_bias
    probes = torch.einsum("rhd,hdw->rhw", queries * queries.shape[2] ** -0.5, key_weights)
    weights = (probes @ normed.transpose(1, 2) + mask).softmax(dim=-1)
    mixed = torch.einsum("rhw,hdw->rhd", weights @ normed, value_weights) + value_bias
    merged: Tensor = layer.merge(mixed.flatten(1))
    return merged
