"""Settings from the environment."""

from pathlib import Path
from typing import Self

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from movielens_assets.common.errors import MovieLensError


class Settings(BaseSettings):
    """These are the MOVIELENS_ variables, which docs/reference/settings.md explains."""

    model_config = SettingsConfigDict(env_prefix="MOVIELENS_", env_ignore_empty=True)

    source: str | None = None
    store: str | None = None
    recipe: Path | None = None
    mirror: str = "https://files.grouplens.org/datasets/movielens"
    cache: Path | None = None
    schedule: str = "0 3 * * *"
    retrain_schedule: str = "0 4 * * *"
    recommend_schedule: str = "30 * * * *"
    quiet_seconds: int = Field(default=30, ge=1)
    keep_versions: int | None = Field(default=None, ge=1)
    keep_periods: int | None = Field(default=None, ge=1)
    keep_policies: int | None = Field(default=None, ge=1)
    keep_runs: int = Field(default=200, ge=1)

    @classmethod
    def read(cls) -> Self:
        """Read the variables, and name a wrong one in a plain sentence."""
        try:
            return cls()
        except ValidationError as error:
            first = error.errors()[0]
            raise MovieLensError(
                f"MOVIELENS_{str(first['loc'][0]).upper()} is {first['input']!r}. {first['msg']}."
            ) from None
