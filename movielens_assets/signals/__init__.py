"""Learning curves from training logs, aggregated over workers and seeds. Needs neither Dagster nor Ray."""

from movielens_assets.signals.axes import available_axes
from movielens_assets.signals.loading import load_groups
from movielens_assets.signals.model import Group, SignalsError
from movielens_assets.signals.output import write_csv, write_scores
from movielens_assets.signals.page import render_page, write_page
from movielens_assets.signals.ranking import Standing, rank
from movielens_assets.signals.series import list_warnings
from movielens_assets.signals.statistics import Curve, FinalScore, aggregate, final_scores

__all__ = [
    "Curve",
    "FinalScore",
    "Group",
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
