import numpy as np
import pyarrow as pa

from movielens_assets.arrays import strings, table_of
from movielens_assets.sources.source import Source


def read_users(source: Source) -> pa.Table | None:
    if source.users is None:
        return None
    with source.users.open() as stream:
        text = stream.read().decode()
    old = "::" not in text
    ids, gender, age, occupation, zipcode = zip(
        *(line.split("|" if old else "::") for line in text.splitlines()), strict=True
    )
    if old:
        gender, age = age, gender
    return table_of(
        user_id=np.array(ids).astype(np.int64),
        gender=strings(gender),
        age=strings(age),
        occupation=strings(occupation),
        zipcode=strings(zipcode),
    ).sort_by("user_id")
