"""Metrics, limits on them, estimates with their intervals, and comparison with a baseline."""
