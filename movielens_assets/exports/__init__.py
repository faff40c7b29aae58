"""Writes episodes in the formats of RLlib, Minari and d3rlpy.

`transitions` makes the per-step columns, and each format has a module that writes them. `build` makes an
export as a version in a store, and `destination` puts it in a user's folder.
"""
