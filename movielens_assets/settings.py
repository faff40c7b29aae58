"""Settings from the environment."""

from pathlib import Path

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MOVIELENS_", env_ignore_empty=True)

    source: str | None = None
    store: str | None = None
    recipe: Path | None = None
    mirror: str = "https://files.grouplens.org/datasets/movielens"
    cache: Path | None = None
    schedule: str = "0 3 * * *"
    quiet_seconds: int = Field(default=30, ge=1)
