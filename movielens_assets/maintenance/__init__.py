"""Keeps a store in order over the years: sharing files, removing what is old, and erasing users."""
