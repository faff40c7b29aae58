"""A small invented source, and plain-Python views of what the readers give."""

import zipfile
from itertools import chain

from movielens_assets.common.ids import id_column
from movielens_assets.sources import (
    LogSchema,
    Ratings,
    open_source,
    read_movies,
    read_piece,
    read_ratings,
    read_users,
    source_location,
)

COLUMNS = ("user_id", "movie_id", "rating", "timestamp")
HEADER = "userId,movieId,rating,timestamp"
RATINGS = [
    (1, 9, 4.0, 964_982_703),
    (1, 1_193, 3.5, 1_112_486_027),
    (2, 1_000, 0.5, 1_112_486_027),
    (7_000, 9, 5.0, 1_500_000_000),
]


def text(row="{},{},{},{}", header=HEADER, end="\n", rows=RATINGS):
    """The sample ratings as text. `row` is a template, or a function of the four values."""
    spell = row if callable(row) else row.format
    return "".join(line + end for line in [*([header] if header else []), *(spell(*each) for each in rows)])


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def write_zip(path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return path


def opened(path):
    return open_source(source_location(str(path)))


def read_log(source, schema):
    """Each piece's blocks, in memory."""

    def read(schema, pieces):
        return (read_piece(piece.lines(), schema, list) for piece in pieces)

    log = read_ratings(source, schema, read)
    log.refuse_stray_ids(Ratings.joined([block for _, blocks in log.pieces for block in blocks]).texts)
    return log


def log_in(path, **schema):
    """Each rating as a dict, with its ids as the log has them."""
    rows = []
    for block in chain(*(blocks for _, blocks in read_log(opened(path), LogSchema(**schema)).pieces)):
        assert [getattr(block, name).dtype for name in COLUMNS] == ["int64", "int64", "float32", "int64"]
        columns = {name: values.tolist() for name, values in block.columns().items()}
        columns |= {
            role: id_column(getattr(block, role), ids).to_pylist() for role, ids in block.texts.items()
        }
        rows += [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return rows


def ratings_in(path, **schema):
    return [tuple(row[name] for name in COLUMNS) for row in log_in(path, **schema)]


def ratings_of(folder, content, **schema):
    return ratings_in(write(folder, {"ratings.csv": content}), **schema)


def movies_in(path, **schema):
    return read_movies(opened(path), LogSchema(**schema))


def users_in(path, **schema):
    return read_users(opened(path), LogSchema(**schema))


def movies_of(folder, content, **schema):
    table = movies_in(write(folder, {"ratings.csv": text(), "movies.csv": content}), **schema)
    return [tuple(row.values()) for row in table.to_pylist()]


def users_of(folder, content, **schema):
    return users_in(write(folder, {"ratings.csv": text(), "users.csv": content}), **schema).to_pylist()


def parquet(table, **options):
    import pyarrow as pa
    import pyarrow.parquet as pq

    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(table), sink, **options)
    return sink.getvalue().to_pybytes()


def rating_columns(**changed):
    return dict(zip(HEADER.split(","), map(list, zip(*RATINGS, strict=True)), strict=True)) | changed
