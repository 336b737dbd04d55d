"""Readers turn a producer's report into a record. One module per format, detected from content."""
