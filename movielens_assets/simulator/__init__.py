"""Simulates users, with a model that is fitted on a snapshot.

`model` fits the user model from `taste`, `rating` and `leaving`. `visits` lets those users answer offers,
`env` wraps that for Gymnasium, and `rollouts` runs policies in it. `fidelity` compares the simulated users
with the real ones of the holdout.
"""
