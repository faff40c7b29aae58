"""Says what the name of a file or folder tells about its content. Letter case never matters."""

import re

from movielens_assets.common.text import natural_order


def _pattern(expression: str) -> re.Pattern[str]:
    return re.compile(expression, re.IGNORECASE)


_FORMAT = r"(\.(csv|tsv|tab|dat|txt|parquet|pq|jsonl|ndjson))+"
_COMPRESSION = r"\.(gz|bz2|zst|zstd)"
# Log rotation appends a number or a date, as in events.csv.1 and events.csv-20240301.gz.
_ROTATION = r"([._-]\d+)+"
_READ = rf"({_FORMAT}({_COMPRESSION})?|{_COMPRESSION})"
_ROTATED = rf"{_FORMAT}({_ROTATION}({_COMPRESSION})?|{_COMPRESSION}{_ROTATION})"
# A table with one of these endings is opened too, so that it is read or refused, and never overlooked.
_DOUBTFUL = rf"(\.\w+)?\.(json|zip|xz|7z|xlsx?|ods|feather|arrow|orc|avro)({_COMPRESSION})?"
_ENDING = rf"({_READ}|{_DOUBTFUL})"
_COPY = r"[\W\d_]*(copy[\W\d]*)?"
_LOG_WORD = r".*(rating|event|interaction|click).*"
_FOLDER_ENDING = r"(\.(parquet|csv|jsonl?|delta))?"

RATINGS_FILE = _pattern(rf"rating.*({_ENDING}|{_ROTATED})|u\.data{_ENDING}?|ratings?|.*\.inter(\.gz)?")
RATINGS_FOLDER = _pattern(r"ratings?(\.csv)?|rating.*\.parquet")
# These are the log only where nothing has one of the names above.
LOG_FILE = _pattern(rf"{_LOG_WORD}({_READ}|{_ROTATED})")
LOG_FOLDER = _pattern(_LOG_WORD)

USERS_FILE = _pattern(rf"(user|customer)s?{_COPY}{_ENDING}|u\.user{_ENDING}|.*\.user")
USERS_FOLDER = _pattern(rf"(user|customer)s{_FOLDER_ENDING}")
MOVIES_FILE = _pattern(rf"((movie|item|product)s?|item_context){_COPY}{_ENDING}|u\.item{_ENDING}|.*\.item")
MOVIES_FOLDER = _pattern(rf"(movie|item|product)s{_FOLDER_ENDING}")

# Any file that may hold a table. One that isn't read is named as passed over.
DATA_FILE = _pattern(rf".*({_ENDING}|{_FORMAT}[._-].*|\.(inter|user|item|log|db|sqlite3?|duckdb|ddb))")
# A folder of a partitioned table, such as day=2024-03-01.
KEY_VALUE_FOLDER = _pattern(r"(?P<key>[^=]+)=.*")
# The same without a key, as in 2024/03/01.
DATE_FOLDER = _pattern(r"\d[\d_T-]*")
# How Spark, Dask, Arrow, DuckDB and Hive name the parts of a table.
PART_FILE = _pattern(r"(part|data)[-_.]\d.*|\d{6}_\d+(\..*)?")

# Hidden files, writers' markers, files still being written, backups and notes.
_IGNORED = _pattern(
    r"[._~].*|.*(~|_\$folder\$|\.(tmp|temp|part|partial|crdownload|bak|swp|crc|md5?|sha256|dvc))"
    r"|readme.*|licen[cs]e.*|thumbs\.db|desktop\.ini"
)
_SECOND_CHOICE = _pattern(rf".*({_DOUBTFUL}|\.(bz2|zst|zstd)|\.(jsonl|ndjson)(\.gz)?)")
_SERIAL = _pattern(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}|\d+")


def is_ignored(name: str) -> bool:
    """Say whether a file or folder is no part of any source. A partition's key may start with `_`."""
    if name.startswith("_") and KEY_VALUE_FOLDER.fullmatch(name):
        return False
    return _IGNORED.fullmatch(name) is not None


def is_log(name: str) -> bool:
    """Say whether a file is called like a log."""
    return bool(RATINGS_FILE.fullmatch(name) or LOG_FILE.fullmatch(name))


def is_side_table(name: str) -> bool:
    """Say whether a file is called like a users or movies table."""
    return bool(USERS_FILE.fullmatch(name) or MOVIES_FILE.fullmatch(name))


def may_be_part(name: str) -> bool:
    """Say whether a file in a table's folder may be a part of it. Hive's parts have no ending."""
    return "." not in name or DATA_FILE.fullmatch(name) is not None


def is_second_choice(name: str) -> bool:
    """Say whether a file gives way to one of the same stem, as a workbook does to the CSV saved from it."""
    return _SECOND_CHOICE.fullmatch(name) is not None


def stem(name: str) -> str:
    """Return a name in lower case, without the endings that tell its format."""
    return re.sub(rf"{_ENDING}$", "", name.lower())


def series_of(name: str) -> str:
    """Blank the numbers and UUIDs in a name, so that the files which one job writes get the same text."""
    return _SERIAL.sub("#", name)


def reading_order(path: str) -> tuple[object, str]:
    """Give the key that sorts ratings.csv before ratings-2.csv, and that before ratings-10.csv."""
    return natural_order(stem(path)), path
