"""Fetches an edition's official archive, once."""

import logging
import re
import zipfile
from pathlib import Path

from movielens_assets.common.errors import SourceError
from movielens_assets.common.progress import report
from movielens_assets.sources.editions import EDITIONS

_TIMEOUT_SECONDS = 30
_LICENCE = (
    "%s is the work of GroupLens Research, University of Minnesota. By using it you accept the licence in "
    "the archive's README, which asks for credit, and for permission before commercial use."
)


def fetch_edition(name: str) -> Path:
    """Return the path of an edition's zip in the cache, after downloading it if need be.

    A failed download leaves nothing in the cache.
    """
    # Imported here and below, so that a local source doesn't wait for them.
    import platformdirs

    from movielens_assets.config.settings import Settings

    settings = Settings.read()
    cache = settings.cache or platformdirs.user_cache_path("movielens-assets", appauthor=False)
    path = cache.expanduser().absolute() / f"{name}.zip"
    url = f"{settings.mirror.rstrip('/')}/{name}.zip"
    try:
        if not path.is_file():
            logging.getLogger("movielens_assets").info(_LICENCE, EDITIONS[name].title)
            _download(name, url, path)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        message = (
            f"Can't download {url}: {_cause(error, path)}. Get {name}.zip another way and pass its path, "
            f"as in `movielens-assets build ./{name}.zip`, or set MOVIELENS_MIRROR to another address."
        )
        raise SourceError(re.sub(r"://[^/\s]*@", "://", message)) from None  # a mirror's password stays out
    return path


def _download(name: str, url: str, path: Path) -> None:
    """Download the archive, and put it in place only if it is whole."""
    import pooch

    progress = _Progress(f"Downloading {name}")
    http = pooch.HTTPDownloader(progressbar=progress, chunk_size=1 << 18, timeout=_TIMEOUT_SECONDS)

    def fetch_zip(url: str, temporary: str, owner: object) -> None:
        http(url, temporary, owner)
        # For the editions without a checksum, this is what keeps a portal's page out of the cache.
        zipfile.ZipFile(temporary).close()

    pooch.get_logger().setLevel(logging.WARNING)
    pooch.retrieve(url, EDITIONS[name].checksum, path.name, path.parent, downloader=fetch_zip)


def _cause(error: Exception, path: Path) -> str:
    """Say in a few words why a download failed."""
    from requests import exceptions

    match error:
        case exceptions.SSLError():
            reason = re.search(r"certificate verify failed: ([^(]+)", str(error))
            return f"the server's certificate isn't valid ({reason[1].strip()})" if reason else "TLS failed"
        case exceptions.HTTPError(response=response) if response is not None:
            return f"the server answered with status {response.status_code}"
        case exceptions.ChunkedEncodingError():
            return "the transfer was cut short"
        case exceptions.ConnectionError() | exceptions.Timeout():
            return "there is no network, or the server doesn't answer"
        case zipfile.BadZipFile():
            return "what arrived is no whole zip archive, so the transfer was cut short or sent a web page"
        case exceptions.RequestException():
            return f"the address can't be fetched ({type(error).__name__})"
        case OSError():
            return f"{path.parent} can't be written ({error.strerror or error}); MOVIELENS_CACHE moves it"
        case _ if "hash of downloaded file" in str(error):
            return "its checksum differs from the official archive's"
    return str(error)


class _Progress:
    """Reports a download's progress, through the part of tqdm's interface that pooch calls."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.done = 0
        self.total = 0

    def update(self, size: int) -> None:
        self.done += size
        if self.total:
            report(self.label, min(self.done, self.total), self.total)
        else:
            report(self.label, self.done, None)

    def reset(self) -> None:
        """Do nothing. pooch calls this after the last byte, to fill a bar."""

    def close(self) -> None:
        size = self.total or self.done
        report(self.label, size, size)
