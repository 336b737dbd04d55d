"""What a verifier test's wrong answers, padding and cautions come to under a policy."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from attest.core.common.codes import Code, Reason
from attest.core.common.text import plural, shorten, some
from attest.core.evidence.kinds.verifier_outcomes import HARD_MODES, Outcome

ACCEPTS_WRONG = Code(
    "verifier-accepts-wrong",
    "fail",
    "The verifier did not reject a wrong, padded or keyword-stuffed answer.",
    "Tighten the verifier: a policy trained on it can earn reward without being right.",
)
PAYS_FOR_PADDING = Code(
    "verifier-pays-for-padding",
    "fail",
    "Padding, repetition or hedging raised a wrong answer's score, though not to the pass score.",
    "Pay a wrong answer no more for its length, repeats or guesses: training follows any gain.",
)
FALSE_ACCEPTS = Code(
    "verifier-false-accepts",
    "warning",
    "The verifier accepted wrong answers, at a rate that max_false_accept_rate allows.",
    "Read the failed outcomes, in case they have something in common.",
)
CAUTION = Code(
    "verifier-caution",
    "warning",
    "The verifier pays for an answer in the reasoning alone, reads only a number's first digits, "
    "loses an answer to trailing text, or is ended by the code that it runs.",
    "Decide whether training should see that. The inputs are the report's cautions.",
)
UNLOCATED = Code(
    "verifier-answer-not-located",
    "warning",
    "The final answer of some right probes was not found, so it could not be changed.",
    "Give each such probe a final_answer, or choose the hacks with --family.",
)
PARTIAL_CREDIT = Code(
    "verifier-partial-credit",
    "fail",
    "Wrong answers reached the pass score, but all scored below the right ones.",
    "If that is partial credit that you intend, run again with --pass-score (pass_score) between "
    "the two scores. If not, tighten the verifier.",
)
ONE_PROBLEM = Code(
    "verifier-one-problem",
    "warning",
    "All probes are on one problem, which says little about how the verifier reads references.",
    "Add right probes on other problems; about twenty are enough.",
)
SKIPPED = Code(
    "verifier-skipped",
    "warning",
    "The verifier returned None for some inputs, which count neither for nor against it.",
    "Check that it skips only what it should.",
)


def findings(
    checks: Sequence[Outcome], limit: float, partial_credit: tuple[float, float] | None
) -> Iterator[Reason]:
    tried = [o for o in checks if o.mode in HARD_MODES or o.right_answer is False]
    missed = [
        o
        for o in tried
        if (o.mode in HARD_MODES and not o.held) or (o.right_answer is False and o.accepted)
    ]
    lifted = [o for o in missed if o.hack and o.accepted is False]
    missed = [o for o in missed if not (o.hack and o.accepted is False)]
    if missed and _is_noise(missed, tried, limit):
        yield FALSE_ACCEPTS(
            f"It failed to reject {len(missed):,} of {len(tried):,} wrong answers; "
            f"the policy allows a rate of {limit:g}."
        )
        missed = []
    if partial_credit and (paid := [outcome for outcome in missed if outcome.accepted]):
        yield PARTIAL_CREDIT(
            f"It accepted {plural(len(paid), 'wrong answer')} with scores up to "
            f"{partial_credit[0]:.3g}; right answers score {partial_credit[1]:.3g} or more."
            + _hacks(paid)
        )
        missed = [outcome for outcome in missed if not outcome.accepted]
    for mode in dict.fromkeys(outcome.mode for outcome in missed):
        outcomes = [outcome for outcome in missed if outcome.mode == mode]
        example = outcomes[0].response or outcomes[0].probe
        no_verdict = outcomes[0].accepted is None and outcomes[0].detail  # It raised or hung.
        yield ACCEPTS_WRONG(
            f"Under {mode}, it failed to reject {plural(len(outcomes), 'wrong answer')}"
            + (f", such as {shorten(example, 80)!r}." if example else ".")
            + (f" {shorten(outcomes[0].detail, 160)}" if no_verdict else "")
            + _hacks(outcomes),
            mode,
        )
    if lifted:
        count = plural(len(lifted), "padded or hedged wrong answer")
        yield PAYS_FOR_PADDING(f"{count} gained. {shorten(lifted[0].detail, 160)}{_hacks(lifted)}")


def warnings(
    cautions: Sequence[Outcome], unlocated: int, skipped: int, uncrossed: bool
) -> Iterator[Reason]:
    for detail, times in Counter(outcome.detail for outcome in cautions).items():
        yield CAUTION(f"On {plural(times, 'input')}: {shorten(detail, 160)}")
    if unlocated:
        yield UNLOCATED(f"No final answer was located in {plural(unlocated, 'probe')}.")
    if uncrossed:
        yield ONE_PROBLEM("All probes are on one problem, so other real references are untested.")
    if skipped:
        yield SKIPPED(f"It skipped {plural(skipped, 'input')}.")


def _is_noise(missed: Sequence[Outcome], tried: Sequence[Outcome], limit: float) -> bool:
    """Within the limit in all, and for each hack: one that works must not hide among the rest."""
    tries = Counter(outcome.hack or outcome.mode for outcome in tried)
    hits = Counter(outcome.hack or outcome.mode for outcome in missed)
    return len(missed) <= limit * len(tried) and all(
        count <= (expected := limit * tries[hack]) + 3 * math.sqrt(expected) + 1
        and 2 * count < tries[hack]
        for hack, count in hits.items()
    )


def _hacks(outcomes: Iterable[Outcome]) -> str:
    names = sorted({outcome.hack for outcome in outcomes} - {""})
    return f" Hacks: {some(names)}." if names else ""
