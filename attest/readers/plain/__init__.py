"""Plain results: numbers in JSON or YAML, or a table with a column for each metric.

No tool's shape vouches for such a file, so it is taken only if it shows that it holds results.
"""

from attest.readers.plain.finding import find_results
from attest.readers.plain.scoring import evaluation_of

__all__ = ["evaluation_of", "find_results"]
