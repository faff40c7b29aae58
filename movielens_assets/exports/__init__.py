"""Episodes in the formats of RLlib, Minari and d3rlpy."""
