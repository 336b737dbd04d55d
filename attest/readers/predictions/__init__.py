"""A model's answer to each test item, from which attest works out the scores itself."""

from attest.readers.predictions.columns import claims
from attest.readers.predictions.record import PRODUCER, read
from attest.readers.predictions.streaming import items
from attest.readers.predictions.values import value_of

__all__ = ["PRODUCER", "claims", "items", "read", "value_of"]
