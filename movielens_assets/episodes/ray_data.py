"""Opens stored Parquet files as a Ray Dataset."""

from typing import TYPE_CHECKING, Any

from movielens_assets.store import Store
from movielens_assets.store.s3 import S3Files

if TYPE_CHECKING:
    import ray.data


def read_with_ray(store: Store, urls: list[str], **read_options: Any) -> "ray.data.Dataset":
    """Read a store's files lazily. If no Ray is running, start a quiet one for the rest of the program."""
    from movielens_assets.cluster import ensure_ray_data

    ensure_ray_data(store)
    import ray.data

    if isinstance(store.files, S3Files):
        paths = [url.removeprefix("s3://") for url in urls]
        return ray.data.read_parquet(paths, filesystem=store.files.arrow_filesystem(), **read_options)
    # Its filter on extensions would cut a path at a question mark.
    read_options.setdefault("file_extensions", None)
    return ray.data.read_parquet(urls, **read_options)
