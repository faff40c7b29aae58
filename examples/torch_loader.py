"""Shuffled, padded batches of episodes from a torch DataLoader. Run `movielens-assets build demo` first."""

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from movielens_assets import load_episodes


def padded(episodes):
    """Action 0 is no movie, so it serves as padding."""
    return {
        name: pad_sequence([torch.tensor(getattr(each, name)) for each in episodes], batch_first=True)
        for name in ("obs", "actions", "rewards")
    }


if __name__ == "__main__":
    episodes = load_episodes("movielens-store/demo")
    loader = DataLoader(episodes, batch_size=64, shuffle=True, num_workers=2, collate_fn=padded)
    steps = sum(int((batch["actions"] > 0).sum()) for batch in loader)
    assert steps == episodes.steps
    print(f"{steps:,} steps in {len(loader)} batches")
