"""Baseline policies: training with RLlib, ranking metrics and recommendations."""
