"""Simulated users, fitted on a snapshot. `env` has the Gymnasium environment."""
