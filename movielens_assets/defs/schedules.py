"""Makes a schedule whose times come from a setting."""

from collections.abc import Callable
from typing import Any

import dagster as dg

from movielens_assets.common.errors import MovieLensError


def schedule_of(
    tick: Callable[..., Any], name: str, job: Any, cron: str, setting: str
) -> dg.ScheduleDefinition:
    """Define a schedule in UTC, and name the setting if its cron string is wrong.

    Args:
        tick: The function that decides what each tick runs.
        name: The schedule's name.
        job: The job that it runs, or that job's name.
        cron: When it ticks.
        setting: The environment variable that `cron` comes from.
    """
    target: dict[str, Any] = {"job_name": job} if isinstance(job, str) else {"job": job}
    try:
        return dg.schedule(cron, name=name, execution_timezone="UTC", **target)(tick)
    except dg.DagsterInvalidDefinitionError:
        raise MovieLensError(
            f"{setting} is {cron!r}, which is not cron. Write it as in '0 3 * * *'."
        ) from None
