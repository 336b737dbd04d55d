"""Searching training data for the items of a test set."""
