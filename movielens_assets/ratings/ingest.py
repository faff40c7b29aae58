"""From a source's ratings files to a version of `raw_ratings`, doing only what no earlier version has done.

Pieces of the files become sorted runs. A survey of the merged runs then sums them up. Both are tasks that
run the same way on threads and on a cluster.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np

from movielens_assets.arrays import to_numpy
from movielens_assets.cluster.remote import nodes_see
from movielens_assets.cluster.tasks import in_tasks
from movielens_assets.errors import DamagedFileError
from movielens_assets.months import Period
from movielens_assets.ratings.bucket import NANO
from movielens_assets.ratings.parsing import RUN_BUCKETS, RunsManifest, Sorter
from movielens_assets.ratings.raw import ASSET, BucketRange, Overlap, RawFile, RawManifest, RawRatings
from movielens_assets.ratings.runs import ASSET as RUNS
from movielens_assets.ratings.runs import Run, SampledRun, slices_of, user_ranges
from movielens_assets.ratings.strays import stray_ratings
from movielens_assets.ratings.summary import FirstSeen
from movielens_assets.ratings.survey import UNLISTED, Survey, Surveyor
from movielens_assets.ratings.threads import Spread, in_this_thread, in_threads, map_in_threads
from movielens_assets.sources import LogSchema, Piece, PieceRead, RatingLog, Source, read_ratings
from movielens_assets.store import Store, version_of
from movielens_assets.store.artifacts import arrow_file

BUCKET_ROWS = 250_000
MOST_RUNS = 32  # that a bucket is read from, roughly. Each costs a request, whenever it is read.
_MOST_SURVEYS = 256  # tasks, since each returns a row for every movie
_JOINED_RANGES = 8
_LISTED_OVERLAPS = 20


def ingest_ratings(
    store: Store,
    source: Source,
    schema: LogSchema,
    period: Period = "month",
    *,
    on_cluster: bool = False,
    before_commit: Callable[[], None] = lambda: None,
    allow_strays: bool = False,
    bucket_rows: int = BUCKET_ROWS,
) -> RawRatings:
    """`on_cluster` uses the running Ray. `before_commit` may veto by raising."""
    spread: Spread = in_tasks if on_cluster else in_threads
    log = _parsed(store, source, schema, on_cluster, bucket_rows)
    before_commit()
    pieces: list[list[str]] = [[] for _ in source.ratings]
    parsed = []
    for piece, made in log.pieces:
        pieces[piece.position].append(made.version)
        parsed += [run.model_copy(update={"file": piece.position}) for run in made.files]
    merged, rest = _merged(Sorter(store, schema, bucket_rows), parsed, spread)
    runs = [*(run for each in merged for run in each.files), *rest]
    version = version_of(ASSET, pieces, [run.key for run in runs], period)
    manifest = store.find(ASSET, version, RawManifest)
    if manifest is None:
        ranges = user_ranges(runs, bucket_rows)
        earlier = _extended(store, pieces, parsed, period)
        surveyor = Surveyor(store, schema.has_users, period, len(pieces), earlier[0] if earlier else 0)
        survey = Survey.merged(
            [*(earlier[1:] if earlier else ()), *_surveys(surveyor, ranges, runs, parsed, spread)]
        )
        users = FirstSeen.from_table(survey.users)
        log.refuse_stray_ids({"user_id": users.texts, "movie_id": survey.movies.texts})
        tables = {"users.arrow": survey.users, "movies.arrow": survey.movies.to_table("movie_id")}
        stored = (store.put_file(ASSET, version, name, arrow_file(table)) for name, table in tables.items())
        manifest = store.commit(
            RawManifest(
                version=version,
                files=tuple(RawFile(**vars(file)) for file in stored),
                shares={RUNS: (*chain(*pieces), *(each.version for each in merged))},
                months=survey.totals.by_month(period),
                pieces=tuple(map(tuple, pieces)),
                runs=tuple(Run(**vars(run)) for run in runs),
                ranges=_described(ranges, users, survey, schema.has_users),
                read_with=schema.ratings_keys(),
                text_ids=log.schema.text_ids,
                columns=tuple(log.files),
                overlaps=_largest_overlaps(survey),
                overlapping=survey.overlap.total(),
                scale=tuple(sorted((survey.scale or {}).items())),
            )
        )
    if not (allow_strays or schema.events) and (strays := stray_ratings(dict(manifest.scale))):
        cause = (
            "lies far from all other ratings, and would squeeze their rewards. Correct it, or keep it by "
            "naming the ratings that are worth 0 and 1, as in --set rating_range=1,5"
        )
        log.refuse_ratings((strays, cause), map_in_threads)
    return RawRatings(store, manifest)


def _parsed(
    store: Store, source: Source, schema: LogSchema, on_cluster: bool, bucket_rows: int
) -> RatingLog[RunsManifest]:
    on_disk = [file.path for file in source.ratings if isinstance(file.path, Path)]
    on_workers = on_cluster and (not on_disk or nodes_see(list(dict.fromkeys(on_disk))))

    def read(schema: LogSchema, pieces: Sequence[Piece]) -> Iterable[PieceRead[RunsManifest]]:
        here: Spread = in_this_thread if any(piece.is_large for piece in pieces) else in_threads
        spread: Spread = in_tasks if on_workers else here
        return spread("Reading ratings", Sorter.parse, Sorter(store, schema, bucket_rows), pieces)

    return read_ratings(source, schema, read)


def _merged(
    sorter: Sorter, runs: list[SampledRun], spread: Spread
) -> tuple[list[RunsManifest], list[SampledRun]]:
    """The first runs merged, and the rest. As files arrive, the merge is redone once in `MOST_RUNS` times."""
    count = len(runs) // MOST_RUNS * MOST_RUNS
    if count:
        ranges = user_ranges(runs[:count], RUN_BUCKETS // 2 * sorter.bucket_rows)
        slices = slices_of(runs[:count], ranges)
        if max(map(len, slices)) > MOST_RUNS // 2:  # a log in order of user needs none
            items = list(zip(ranges, slices, strict=True))
            return list(spread("Merging ratings", Sorter.merge, sorter, items)), runs[count:]
    return [], runs


def _extended(
    store: Store, pieces: list[list[str]], runs: list[SampledRun], period: Period
) -> tuple[int, Survey] | None:
    """How many files the current version has, and its survey, if these files only add a little to them."""
    with suppress(DamagedFileError):
        if pointer := store.current(ASSET):
            raw = RawRatings.open(store, ASSET, pointer.version)
            known = list(map(list, raw.manifest.pieces))
            # Its users' ratings are surveyed twice, so adding a lot is slower than starting again.
            added = sum(run.users for run in runs if (run.file or 0) >= len(known))
            if (
                known
                and known == pieces[: len(known)]
                and raw.period == period
                and 3 * added < len(raw.user_table)
            ):
                return len(known), Survey.stored(raw)
    return None


def _surveys(
    surveyor: Surveyor,
    ranges: list[tuple[int, int]],
    runs: list[SampledRun],
    parsed: list[SampledRun],
    spread: Spread,
) -> Iterable[Survey]:
    new = [run for run in parsed if 0 < surveyor.known_files <= (run.file or 0)]
    if surveyor.known_files:  # few of a range's users are looked at, so several are taken as one
        ranges = [
            (ranges[i][0], ranges[i : i + _JOINED_RANGES][-1][1])
            for i in range(0, len(ranges), _JOINED_RANGES)
        ]
    stretches = list(zip(ranges, slices_of(runs, ranges), slices_of(new, ranges), strict=True))
    size = max(min(4, len(ranges) // 16), -(-len(ranges) // _MOST_SURVEYS))
    items = [stretches[start : start + size] for start in range(0, len(ranges), size)]
    return filter(None, spread("Checking ratings", Surveyor.survey, surveyor, items))


def _described(
    ranges: list[tuple[int, int]], users: FirstSeen, survey: Survey, has_users: bool
) -> tuple[BucketRange, ...]:
    starts = np.searchsorted(users.ids if has_users else users.ids // NANO, [first for first, _ in ranges])
    first_times = np.minimum.reduceat(users.times, starts) // NANO
    needs_cleaning = np.logical_or.reduceat(to_numpy(survey.users["has_duplicates"]), starts) | (
        not has_users
    )
    return tuple(map(BucketRange, ranges, first_times.tolist(), needs_cleaning.tolist()))


def _largest_overlaps(survey: Survey) -> tuple[Overlap, ...]:
    found = sorted((-rows, pair) for pair, rows in survey.overlap.items() if rows and pair != UNLISTED)
    return tuple(Overlap(earlier=a, later=b, ratings=-rows) for rows, (a, b) in found[:_LISTED_OVERLAPS])
