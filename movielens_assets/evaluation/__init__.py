"""Scoring policies on ratings that they have not seen."""
