"""Scores policies on logged steps: ranking metrics, off-policy estimates, baselines and intervals.

`movielens_assets.scoring.evaluate` is the way in. It picks a protocol, and each protocol returns an
`Evaluation`.
"""
