"""The Python reader."""

import os

from movielens_assets.episodes.stored import StoredEpisodes, find_episodes
from movielens_assets.store.choice import existing_store


class EpisodeDataset(StoredEpisodes):
    """One version of a snapshot's episodes."""


def load_episodes(
    store: str | os.PathLike[str], as_of: str | None = None, version: str | None = None
) -> EpisodeDataset:
    """Open the newest snapshot's current version, or the month (`"2000-12"`) or version that is given."""
    opened = existing_store(store)
    dataset = EpisodeDataset(opened, find_episodes(opened, as_of, version))
    if opened.folder:  # on S3 this would download everything twice, so there each file is checked when read
        opened.verify(dataset.manifest)
    return dataset
