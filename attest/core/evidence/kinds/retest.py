"""Some of an evaluation's items, run again by someone else. It holds counts, and no item."""

import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator
from typing_extensions import override

from attest.core.common import limits
from attest.core.common.base import Count, Digest, Text
from attest.core.common.codes import Code, Reason
from attest.core.common.text import plural, shorten
from attest.core.evidence.policy import Rules
from attest.core.evidence.record import CONTRADICTION, Context, Judgement, Record
from attest.core.measure.estimate import Samples, fewest_ruled_out
from attest.core.measure.size import FEWEST_SAMPLES

DISAGREES = Code(
    "retest-disagrees",
    "fail",
    "A retest disagrees with the signed items more often than the policy allows for noise.",
    "Find out why they differ. If the model does not always give the same answer, set "
    "max_disagreement under [retest] in the policy.",
)
INCOMPLETE = Code(
    "retest-incomplete",
    "inconclusive",
    "A retest has no answer to some of the drawn items, and those could be the doctored ones.",
    "Run every item of the same draw, and endorse that with --retests and --supersedes.",
)
PROVES_LITTLE = Code(
    "retest-proves-little",
    "warning",
    "A retest's items are too few, or are not a draw, so their agreement vouches for nothing.",
    "Draw enough items with `attest sample`, and run those.",
    voids=True,
)
PARTLY_CHECKED = Code(
    "retest-partly-checked",
    "warning",
    "The signed items have labels, predictions or scores that the retest does not have.",
    "Give those columns too. Take the labels from the test data, and not from the signed file.",
)
OTHER_ITEMS = Code(
    "retest-other-items",
    "warning",
    "A retest has items that the signed evidence does not have, which were not compared.",
    "If they are part of the test data, ask why they were left out.",
)

Part = Literal["labels", "predictions", "scores"]


class RetestRules(Rules):
    """The policy's `[retest]`."""

    #: The share of items that may differ, for a model that does not always give the same answer.
    max_disagreement: Annotated[float, Field(ge=0, lt=0.5)] = 0.0
    #: The fewest drawn items, unless every item is run again.
    min_samples: Samples = FEWEST_SAMPLES

    def allowed(self, items: int) -> int:
        """How many of this many items may disagree."""
        return math.floor(self.max_disagreement * items + 1e-9)

    @override
    def limits(self) -> list[str]:
        # An allowance only loosens, so it does not call for a retest.
        return [key for key in super().limits() if key != "max_disagreement"]


class Retest(Record):
    """How another's answers compare with the items of one piece of signed evidence."""

    heading = "Retest"
    remedy = "Have an auditor run `attest sample`, and then `attest endorse --retests DIGEST`."
    rules = RetestRules

    kind: Literal["retest"] = "retest"
    version: Literal[1] = 1
    # The digests of the record and of the original that were retested, and its number of items.
    retests: Digest
    original: Digest
    total: Annotated[int, Field(ge=1, le=10**9)]
    # There is no seed if every item was run again, or if the items are not a draw.
    seed: Text | None = None
    drawn: Annotated[int, Field(ge=0, le=limits.RETEST_ITEMS)]
    # Of the drawn items.
    disagreed: Count
    unanswered: Count = 0
    # The signed items that were compared without being drawn. They can only speak against it.
    others: Count = 0
    others_disagreed: Count = 0
    # The figures of the signed record that its own original does not give.
    misstated: Count = 0
    # The items that only the retest has.
    unknown: Count = 0
    unchecked: tuple[Part, ...] = ()

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if not self.disagreed + self.unanswered <= self.drawn <= self.total - self.others:
            raise ValueError("the counts do not add up")
        if self.seed is None and 0 < self.drawn < self.total:
            raise ValueError("a draw needs its seed")
        return self

    @override
    def judge(self, context: Context) -> Judgement:
        rules = RetestRules.of(context.policy)
        allowed = rules.allowed(self.drawn)
        reasons = [*self._objections(rules), *self._warnings(rules)]
        compared = self.drawn - self.unanswered + self.others
        agreed = compared - self.disagreed - self.others_disagreed
        summary = f"{agreed:,} of {plural(compared, 'item')} agree with record {self.retests[:12]}"
        facts: dict[str, JsonValue] = self.model_dump(mode="json", exclude={*Record.model_fields})
        facts["allowed"] = allowed
        if Judgement("", reasons=reasons).verdict == "pass":
            # A retest with as many disagreements as are allowed would have passed too.
            fewest = fewest_ruled_out(allowed, self.drawn, self.total)
            confidence = 1.0 if self.drawn == self.total else 0.95
            facts |= {"rules_out": fewest / self.total, "confidence": confidence}
            share = math.ceil(fewest / self.total * 10_000) / 100
            summary += (
                f"; rules out {fewest:,} or more doctored {' or '.join(self._checked)} in "
                f"{plural(self.total, 'item')} ({share:g}%)"
            )
            summary += " at 95% confidence" * (confidence < 1)
            summary += f", allowing {allowed:,} for noise" * bool(allowed)
        if self.seed:
            summary += f"; seed {shorten(self.seed, 60)!r}"
        return Judgement(summary, facts, reasons)

    @property
    def _checked(self) -> list[str]:
        return ["answers"] if "labels" in self.unchecked else ["answers", "labels"]

    def _objections(self, rules: RetestRules) -> Iterator[Reason]:
        """Drawn items and others are held apart, so that easy extra ones dilute nothing."""
        for subject, disagreed, items in (
            ("drawn", self.disagreed, self.drawn),
            ("undrawn", self.others_disagreed, self.others),
        ):
            if disagreed > rules.allowed(items):
                yield DISAGREES(
                    f"The retest disagrees with record {self.retests[:12]} on {disagreed:,} of "
                    f"{plural(items, f'{subject} item')}; {rules.allowed(items):,} are allowed.",
                    subject,
                )
        if self.misstated:
            figures = plural(self.misstated, "figure")
            text = f"Record {self.retests[:12]} has {figures} that its signed items do not give."
            yield CONTRADICTION(text, "figures", "Have the provider sign those items anew.")
        if self.unanswered and self.disagreed + self.unanswered > rules.allowed(self.drawn):
            drawn = plural(self.drawn, "drawn item")
            yield INCOMPLETE(f"It has no answer to {self.unanswered:,} of {drawn}.", "drawn")

    def _warnings(self, rules: RetestRules) -> Iterator[Reason]:
        if not self.drawn:
            yield PROVES_LITTLE("Its items are not a draw.")
        elif self.drawn < (fewest := min(rules.min_samples, self.total)):
            yield PROVES_LITTLE(f"It drew {plural(self.drawn, 'item')}, and needs {fewest:,}.")
        if self.unchecked:
            parts = " and ".join(self.unchecked)
            yield PARTLY_CHECKED(f"The signed {parts} were not checked, as the retest has none.")
        if self.unknown:
            yield OTHER_ITEMS(f"The signed evidence lacks {self.unknown:,} of the retest's items.")

    @override
    def left_open(self, reason: Reason, later: Sequence[Self], context: Context) -> list[str]:
        # Another draw would leave the unanswered items unseen.
        is_covered = any(
            again.drawn == again.total or (again.seed == self.seed and again.drawn >= self.drawn)
            for again in later
            if again.original == self.original
        )
        return [] if is_covered else ["the same draw"]
