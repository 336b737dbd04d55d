"""How much a measurement rests on. One rule serves ablations, plans and reward-seeking.

Pass when the interval clears the limit, fail when the estimate misses it, else inconclusive.
Evidence with no count keeps its verdict with a warning, unless the policy sets `min_samples`.
"""

import math
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from attest.core.common.base import MAX_INTEGER
from attest.core.common.codes import Code, Reason

# A count in a record, or `min_samples` in a policy: `Samples | None = added(None)`.
Samples = Annotated[int, Field(ge=1, le=MAX_INTEGER)]

NO_COUNT = Code(
    "sample-size-unknown",
    "warning",
    "The evidence does not say on how many samples it rests, so chance could explain its result.",
    "Give the number of samples. To refuse evidence without one, set min_samples in the policy.",
)
TOO_FEW = Code(
    "sample-size-too-small",
    "inconclusive",
    "The evidence rests on fewer samples than min_samples, or does not say on how many.",
    "Measure it on more samples, and give their number.",
)
STRADDLES = Code(
    "interval-straddles-limit",
    "inconclusive",
    "The 95% interval lies on both sides of the limit.",
    "Measure it on more samples.",
)


def size_reasons(
    what: str, samples: int | None, min_samples: int | None, subject: str = ""
) -> Iterator[Reason]:
    """What follows from a count alone. `what` starts the sentence: "The ablation"."""
    if min_samples and (samples or 0) < min_samples:
        size = "not given" if samples is None else f"{samples:,}"
        yield TOO_FEW(
            f"{what}: the sample size is {size}; min_samples is {min_samples:,}.", subject
        )
    elif samples is None:
        yield NO_COUNT(f"{what} gives no sample size.", subject)


def more_samples(samples: int, margin: float, reach: float) -> str:
    """A sentence on how many more samples would settle it, if the estimate stays where it is.

    `margin` is the distance from the estimate to the limit, and `reach` that from the estimate to
    the end of its interval on the limit's side. An interval narrows with the root of the count.
    """
    if not 0 < reach < 1000 * margin:
        return "The estimate is too near the limit to say how many more samples would settle it."
    more = max(1, math.ceil(samples * ((reach / margin) ** 2 - 1)))
    step = 10 ** max(0, len(str(more)) - 2)  # Rounded up to two figures.
    return f"About {-(-more // step) * step:,} more samples would settle it."
