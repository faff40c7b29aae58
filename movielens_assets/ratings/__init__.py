"""Keeps a source's ratings in the store, and reads them back as users' histories.

A rating takes this path:

1. `ingest` has each piece of a ratings file parsed, sorted by user and time, and stored as *sorted runs*
   (`writing`, `sorted_runs`). Small files are taken in batches. What was stored before is not parsed again.
2. To read a range of users, their rows are merged from all sorted runs (`merging`), and duplicates are
   dropped (`cleaning`, `duplicates`). The result is a *bucket* of whole histories (`bucket`).
3. One pass over all buckets gathers the totals of each period, and the time at which each user and movie
   first appears (`collecting`, `statistics`). With the sorted runs, that is the asset `raw_ratings` (`raw`).
4. A *snapshot* is a view of the raw ratings up to the end of a period (`snapshot`).
"""
