"""Ratings in the store: sorted buckets of whole user histories, and snapshots over them."""
