"""Declares the options of an export, from which its flags and its run config follow."""

from pydantic import Field

from movielens_assets.config.options import Options


class ObservationOptions(Options):
    """These options choose the observation that an export holds."""

    stored_obs: bool = Field(
        default=False, description="Export the stored `obs` rows as they are, zip code included."
    )
    zipcode: bool = Field(default=False, description="Add the zip code to the structured observation.")
    action_mask: bool = Field(
        default=False, description="Add which movies were allowed at each step: a flag for every action."
    )


class ExportOptions(ObservationOptions):
    """These are all the options of an export."""

    gamma: float = Field(default=0.99, ge=0, le=1, description="For rllib: the discount of returns_to_go.")
