"""Frees space in a store, and erases users from it.

Start at `pruning.py` for the `prune` command. It removes unused versions (`store/garbage.py`) and policies
(`policies.py`), and lets earlier snapshots share a later one's files (`compaction.py`). Start at
`forgetting.py` for the `forget` command.
"""
