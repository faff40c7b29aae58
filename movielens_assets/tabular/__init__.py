"""Reads delimited text, for rating logs and training logs alike."""
