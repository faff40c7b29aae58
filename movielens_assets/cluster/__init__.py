"""Starts or joins Ray, and runs tasks on it. Importing this package doesn't import Ray."""

from movielens_assets.cluster.lifetime import ensure_ray, ensure_ray_data, ray_session
from movielens_assets.cluster.tasks import run_tasks

__all__ = ["ensure_ray", "ensure_ray_data", "ray_session", "run_tasks"]
