"""Compare groups of training runs by their learning curves and final scores.

A *signal* is any number that a trainer logs, such as the reward or a loss. A *run* is one training run, such
as one seed, and may have several *workers*. A *group* is the runs that are aggregated together. This package
needs neither Dagster nor Ray.

A log passes through the modules in this order:

1. `discovery` finds the files, and `readers` turns each one into tables of numbers.
2. `runs` and `settings` arrange the tables as workers, runs and groups. `loading` drives these two steps.
3. `series` puts each signal on an x axis.
4. `statistics` computes the curves, `scores` the final scores, and `ranking` the order of the groups.
5. `output`, `page` and `server` write or serve the results. The page's scripts are in `static/`.

Example:
    >>> from movielens_assets import signals
    >>> groups = signals.load_groups("sweep", group_by="lr")
    >>> signals.write_page(groups, "signals.html")
"""

from movielens_assets.signals.axes import available_axes
from movielens_assets.signals.loading import load_groups
from movielens_assets.signals.model import Group, SignalsError
from movielens_assets.signals.output import write_csv, write_scores
from movielens_assets.signals.page import render_page, write_page
from movielens_assets.signals.ranking import RankingOptions, Standing, rank
from movielens_assets.signals.scores import FinalScore, final_scores
from movielens_assets.signals.statistics import Curve, aggregate
from movielens_assets.signals.warnings import list_warnings

__all__ = [
    "Curve",
    "FinalScore",
    "Group",
    "RankingOptions",
    "SignalsError",
    "Standing",
    "aggregate",
    "available_axes",
    "final_scores",
    "list_warnings",
    "load_groups",
    "rank",
    "render_page",
    "write_csv",
    "write_page",
    "write_scores",
]
