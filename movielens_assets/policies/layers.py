"""Small pieces that the networks share."""

import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """Dropout that spends one random byte on a unit. On a CPU, torch's own costs more than the layers."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.dropped_of_256 = round(256 * rate)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        words = values.new_empty(values.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.uint8)[: values.numel()].view(values.shape)
        is_kept = draws.to(values.dtype).sub_(self.dropped_of_256 - 1).clamp_(0, 1)
        return values * is_kept.mul_(256 / (256 - self.dropped_of_256))


def feed_forward(width: int, growth: int = 4) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, growth * width), nn.GELU(), nn.Linear(growth * width, width)
    )
