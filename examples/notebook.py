"""Build a snapshot from Python, and look at it with pandas."""

from movielens_assets import build

episodes = build("demo", "movielens-store/notebook", as_of="2023-06", session_gap_minutes=30)
print(episodes)

steps = episodes.to_pandas().merge(episodes.movies[["movie_id", "title"]])
print(steps.groupby("title").reward.agg(["size", "mean"]).nlargest(5, "size"))
