"""The `movielens-assets` command."""
