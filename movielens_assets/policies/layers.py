"""Defines small layers that the networks share."""

import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """Drops units at random, using one random byte for each.

    On a CPU, torch's own dropout costs more than the layers around it.

    Args:
        rate: The share of units to drop. It is rounded to a multiple of 1/256.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.dropped_of_256 = round(256 * rate)

    def forward(self, values: Tensor) -> Tensor:
        """Zero some values and scale up the rest, so that the mean stays. Do nothing in `eval` mode."""
        if not self.training:
            return values
        words = values.new_empty(values.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.uint8)[: values.numel()].view(values.shape)
        # This is `draws >= dropped_of_256` as 0 or 1, computed in place.
        is_kept = draws.to(values.dtype).sub_(self.dropped_of_256 - 1).clamp_(0, 1)
        return values * is_kept.mul_(256 / (256 - self.dropped_of_256))


def feed_forward(width: int, growth: int = 4) -> nn.Sequential:
    """Make a Transformer's feed-forward block, whose hidden layer is `growth` times as wide."""
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, growth * width), nn.GELU(), nn.Linear(growth * width, width)
    )
