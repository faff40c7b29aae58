"""Planning, joining, writing and reading episodes."""
