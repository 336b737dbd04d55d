"""Whether a result rests on enough samples to pass, by its count or else by its figures."""

from collections.abc import Iterator, Sequence

from attest.core.common.codes import Code, Reason
from attest.core.common.text import plural

# What a pass needs where the policy has no `min_samples`.
FEWEST_SAMPLES = 30
# Single precision, in which many tools keep a score, is good to this.
_EXACT = 1e-6

NO_COUNT = Code(
    "sample-size-unknown",
    "warning",
    "The evidence does not say on how many samples it rests, so chance could explain its result.",
    "Give the number of samples. To refuse evidence without one, set min_samples in the policy.",
)
TOO_FEW = Code(
    "sample-size-too-small",
    "inconclusive",
    f"The evidence rests on fewer samples than min_samples, which is {FEWEST_SAMPLES} by default, "
    "or has no count and could rest on fewer.",
    "Measure it on more samples. To accept fewer, set min_samples in the policy.",
)
FEW_SAMPLES = Code(
    "evaluation-few-samples",
    "inconclusive",
    f"A score rests on fewer samples than min_samples, which is {FEWEST_SAMPLES} by default, or "
    "has no count and could rest on fewer.",
    TOO_FEW.remedy,
)
TOO_SMALL = (TOO_FEW.name, FEW_SAMPLES.name)
GIVE_COUNT = (
    "Give the number of samples in the report, or declare it: --samples N, or `samples` under "
    "[[evidence]] in attest.toml."
)


def last_digit(share: float) -> float:
    """The step to which a share may have been rounded: its last decimal, or else the second."""
    for decimals in range(2, 6):
        if abs(round(share, decimals) - share) < 1e-12:
            return 10.0**-decimals
    return _EXACT


def _distance(share: float, samples: int) -> float:
    return abs(share - round(share * samples) / samples)


def could_give(samples: int, shares: Sequence[float]) -> bool:
    """Whether each share is some number out of `samples`, to the digits that it has."""
    return all(_distance(share, samples) <= last_digit(share) / 2 + _EXACT for share in shares)


def few_that_give(shares: Sequence[float]) -> int | None:
    """The least count under `FEWEST_SAMPLES` that gives all of these shares, if there is one.

    Nearly any two decimals are some small fraction rounded. So rounding is allowed for only where
    the digits single a fraction out: up to 10 samples for two decimals, and all counts for three.
    """
    counts: Sequence[int] = range(1, FEWEST_SAMPLES) if shares else ()
    for share in shares:
        step = last_digit(share)
        counts = [
            count
            for count in counts
            if _distance(share, count) <= _EXACT + step / 2 * (count * count * step <= 1)
        ]
    return min(counts, default=None)


def shortfall(samples: int | None, min_samples: int | None, shares: Sequence[float]) -> str | None:
    """Why a result is too small to pass, as the end of a sentence. None if it is large enough.

    `shares` are its figures, as shares of their scale. They matter only where there is no count.
    """
    need = f"min_samples is {min_samples:,}" if min_samples else f"a pass needs {FEWEST_SAMPLES}"
    if samples is not None:
        is_enough = samples >= (min_samples or FEWEST_SAMPLES)
        return None if is_enough else f"on {plural(samples, 'sample')}, and {need}"
    if min_samples:  # Any result rests on one sample at least.
        return None if min_samples == 1 else f"on an unknown number of samples, and {need}"
    if few := few_that_give(shares):
        return f"on an unknown number of samples; as few as {few} could give that, and {need}"
    return None


def declared_count(declared: int | None, shares: Sequence[float]) -> int | None:
    """The signer's count, unless the figures are those of a few samples and not of that many."""
    if declared and declared >= FEWEST_SAMPLES and few_that_give(shares):
        return declared if could_give(declared, shares) else None
    return declared


def as_declared(declared: int | None, is_used: bool) -> str:
    """What a summary adds about the signer's count."""
    if declared is None:
        return ""
    said = f"; {plural(declared, 'sample')} declared by the signer"
    return said if is_used else f"{said}, not used: the report's own numbers say otherwise"


def size_reasons(
    what: str,
    samples: int | None,
    min_samples: int | None,
    subject: str = "",
    shares: Sequence[float] = (),
) -> Iterator[Reason]:
    """The reasons against a count that is too small or missing. `what` opens their message."""
    if why := shortfall(samples, min_samples, shares):
        yield TOO_FEW(f"{what} rests {why}.", subject, GIVE_COUNT if samples is None else None)
    elif samples is None:
        yield NO_COUNT(f"{what} gives no sample size.", subject)
