"""The values that a metric can take, and limits or reports that therefore show nothing."""

import math
import re
from functools import lru_cache

from attest.core.common.codes import Code

NO_LIMIT = Code(
    "limit-cannot-be-missed",
    "warning",
    "No possible result would miss a limit of the policy, so meeting it shows nothing.",
    "Set a limit that a bad model would miss.",
)
OTHER_SCALE = Code(
    "score-scale-mismatch",
    "inconclusive",
    "A score looks like a percentage and its minimum or baseline like a share, or the reverse.",
    "Use one scale in the reports and the policy. In a table, 85% is read as 0.85.",
)
VOUCHES_FOR_NOTHING = Code(
    "evidence-vouches-for-nothing",
    "warning",
    "The evidence covers nothing of what its kind is about, so it does not satisfy the policy.",
    "Attach a report that does.",
    voids=True,
)

# By the words in a metric's name. The first row that has one of them applies.
_SCALES = (
    ("diff delta gap gain change margin bias ratio log logprob", (-math.inf, math.inf)),
    ("mcc matthews pearson spearman kendall kappa correlation", (-1.0, 1.0)),
    ("r2", (-math.inf, 1.0)),
    ("perplexity ppl", (1.0, math.inf)),
    ("loss bits wer cer ter mae mse rmse mape latency count num seconds ms", (0.0, math.inf)),
    (
        "acc accuracy match em f1 precision recall auc auroc pass rate mc1 mc2 ndcg mrr map iou "
        "bleu chrf rouge rouge1 rouge2 rougel rougelsum toxicity",
        (0.0, 1.0),
    ),
    ("error", (0.0, math.inf)),
)


def scale(metric: str, value: float) -> tuple[float, float] | None:
    """The least and the most that a well-known metric can be. A share over 1 is a percentage."""
    known = _scale(metric)
    return (known[0], 100.0) if known and known[1] == 1 < value else known


def _has(metric: str, words: str) -> bool:
    """`ExactMatch` is two words, and `mAP` is one."""
    both = metric + " " + re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", metric)
    return not set(re.split(r"[^a-z0-9]+", both.lower())).isdisjoint(words.split())


@lru_cache(maxsize=1024)
def _scale(metric: str) -> tuple[float, float] | None:
    return next((ends for words, ends in _SCALES if _has(metric, words)), None)


@lru_cache(maxsize=1024)
def is_proportion(metric: str) -> bool:
    """Whether it counts successes among all samples. Recall, for one, counts among some."""
    return (
        _scale(metric) == (0, 1)
        and _has(metric, "acc accuracy match em pass rate mc1")
        and not _has(metric, "balanced macro positive negative learning word character f1")
    )


@lru_cache(maxsize=1024)
def usually_higher(metric: str) -> bool:
    """A guess at whether more is better. It is for ordering output, never for a verdict."""
    worse = "error loss perplexity ppl bits wer cer ter mae mse rmse mape brier latency toxicity"
    return not _has(metric, f"{worse} false fpr fnr failure")


def plain_direction(metric: str) -> bool | None:
    """Whether more is better, where the name leaves no doubt. `refusal_rate` leaves some."""
    if _scale(metric) is None or _has(metric, _SCALES[0][0] + " rate count num"):
        return None
    return usually_higher(metric)
