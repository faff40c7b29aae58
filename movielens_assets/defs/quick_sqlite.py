"""Makes Dagster's SQLite storage quick enough for a command, without changing what it stores.

Left alone, it builds an engine, compiles its statement and checkpoints a database for every event, and loads
all its migration scripts a dozen times. pyproject.toml bounds Dagster's version for these replacements.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import sqlalchemy
from alembic.config import Config
from alembic.script import ScriptDirectory
from dagster._core.storage.event_log.sqlite import sqlite_event_log
from dagster._core.storage.runs.sqlite import sqlite_run_storage
from dagster._core.storage.schedules.sqlite import sqlite_schedule_storage

_OPEN_DATABASES = 8  # each run has its own, and a backfill makes hundreds
_load_scripts = ScriptDirectory.from_config
_scripts: dict[str | None, ScriptDirectory] = {}


def _cached_scripts(config: Config) -> ScriptDirectory:
    location = config.get_main_option("script_location")
    if location not in _scripts:
        _scripts[location] = _load_scripts(config)
    return _scripts[location]


@contextmanager
def quick_sqlite() -> Iterator[None]:
    engines: dict[str, tuple[sqlalchemy.Engine, sqlite3.Connection]] = {}

    def cached_engine(url: str, **options: Any) -> sqlalchemy.Engine:
        if url in engines:
            engines[url] = engines.pop(url)
            return engines[url][0]
        engine = sqlalchemy.create_engine(url, **options)
        sqlalchemy.event.listen(
            engine, "connect", lambda opened, _: opened.execute("PRAGMA synchronous=NORMAL")
        )
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        # SQLite checkpoints when a database's last connection closes, so one stays open.
        idle = sqlite3.connect(str(engine.url.database), timeout=30, check_same_thread=False)
        idle.execute("PRAGMA schema_version").fetchall()
        engines[url] = engine, idle
        if len(engines) > _OPEN_DATABASES:
            engines.pop(next(iter(engines)))[1].close()
        return engine

    with ExitStack() as patches:
        patches.enter_context(patch.object(ScriptDirectory, "from_config", _cached_scripts))
        for module in (sqlite_event_log, sqlite_run_storage, sqlite_schedule_storage):
            patches.enter_context(patch.object(module, "create_engine", cached_engine))
        try:
            yield
        finally:
            for _, idle in engines.values():
                idle.close()
