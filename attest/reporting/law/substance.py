"""Whether there is enough in a piece of evidence for all that it is offered for."""

import re
from collections.abc import Collection

from attest.core.decision.results import Item
from attest.core.evidence.kinds.adversarial_test import AdversarialTest
from attest.core.evidence.kinds.evaluation import Evaluation
from attest.core.evidence.record import Record

# A document needs this many for each provision or point that it is offered for.
BYTES_EACH = 50
# Above this, a document is not looked into.
MOST_READ = 1 << 20
_FEWEST_LETTERS = 40
# One test may well bear on two neighbouring risks.
_MOST_SHARED = 2


def uses(item: Item) -> int:
    return len({*item.provisions, *item.points})


def is_placeholder(data: bytes) -> bool:
    """Plain text that is a few words over and over, or the printers' filler."""
    try:
        text = data.decode().casefold()
    except UnicodeDecodeError:
        return False
    distinct = "".join(set(re.findall(r"\w+", text)))
    return len(distinct.encode()) < _FEWEST_LETTERS or "lorem ipsum dolor" in text[:200]


def is_suite(record: Record) -> bool:
    return isinstance(record, Evaluation) and record.tests is not None


def is_stretched(record: Record, subjects: Collection[str]) -> bool:
    """Whether it is offered for many risks or threats, with no result of its own for each."""
    if isinstance(record, Evaluation):
        results = len({(score.task, score.metric, score.group) for score in record.scores})
    elif isinstance(record, AdversarialTest):
        results = len({one.probe for one in record.results})
    else:
        return False
    return len(set(subjects)) > max(results, _MOST_SHARED)


def same_test(one: Record, other: Record) -> bool:
    """Whether both have a figure with one name, on one data set."""
    first, second = ({(f.name, f.dataset) for f in each.figures()} for each in (one, other))
    return not first.isdisjoint(second)
