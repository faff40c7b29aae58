"""Plans, joins, publishes and reads episodes.

A snapshot's ratings take this path:

1. `pipeline.py` fits the encoders and makes the joins' inputs, as the Dagster assets do one by one.
2. `plan.py` works out the version of the episodes, and lists a task for each bucket of users.
3. `part.py` is that task. It calls `join.py`, which turns ratings into steps, and writes one Parquet file.
4. `publish.py` runs the tasks, commits the manifest, and writes the build record.
5. `reader.py` reads the files back, through `snapshot_parts.py` and `window.py`.

An earlier snapshot may share a later one's files, and is then not joined (`beginnings.py`). The steps after a
snapshot are joined when they are asked for (`holdout.py`).
"""
