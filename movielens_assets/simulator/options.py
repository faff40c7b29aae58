"""Declares the options of the simulator's fit. Those of running policies in it are evaluation's."""

from pydantic import Field

from movielens_assets.config.options import Options


class SimulatorOptions(Options):
    """These options choose a fit of the simulator, and the holdout of its fidelity report."""

    seed: int = Field(default=0, ge=0, description="Another seed gives another fit of the same snapshot.")
    until: str | None = Field(default=None, description="The last period of the fidelity report's holdout.")
