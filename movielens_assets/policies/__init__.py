"""Trains our own networks, stores them as named policies, and recommends with them.

| To learn how | Start at |
|---|---|
| Seeds are trained and stored under a name | `training.py`, then `fitting.py` |
| An algorithm learns | `learner.py`, then `objectives.py`, or `value_regression.py` for `q` |
| A name leads to a policy | `choice.py` |
| One policy is promoted and served | `promotion.py`, then `promoting.py` and `gate.py` |
| A stored policy scores states | `trained_policy.py`, then `scorer.py` and `inputs.py` |
| A policy is applied to episodes with other codes | `translation.py` |
| A test that a policy trained on is refused | `training_record.py` |
"""
