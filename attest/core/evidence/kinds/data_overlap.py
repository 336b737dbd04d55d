"""How much of a test set occurs in the training data. `attest overlap` makes these."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue
from typing_extensions import override

from attest.core.common.base import Count, Digest, Share
from attest.core.common.codes import Code, Reason
from attest.core.common.text import plural, some
from attest.core.evidence.policy import Rules
from attest.core.evidence.record import CONTRADICTION, Context, Judgement, Record
from attest.core.measure.limit import ANY_RESULT, NO_LIMIT, Limit
from attest.core.measure.metric import SHARE

# The words in an n-gram. Shorter runs match by chance, and longer ones miss lightly edited copies.
NGRAM, SHORTEST_NGRAM, LONGEST_NGRAM = 8, 3, 13

SEEN = Code(
    "test-data-seen-in-training",
    "fail",
    "More of the test set occurs in the training data than max_seen allows.",
    "Take those items out of the training data and train again, or test on other data. "
    "`attest overlap --matches FILE` lists them.",
)
UNEXAMINED = Code(
    "overlap-unexamined",
    "inconclusive",
    "Too much of the test set could not be compared with the training data to call it clean.",
    "For short texts, lower --ngram. For tables, give both sets the same column names, or name "
    "the column that identifies a row with --id. If any two samples of this data share most rows, "
    "say so with `attest endorse --waive ID`.",
)
PARTLY_EXAMINED = Code(
    "overlap-partly-examined",
    "warning",
    "Some test items could not be compared with the training data, and are not known to be clean.",
    UNEXAMINED.remedy,
)
BLIND = Code(
    "overlap-search-blind",
    "inconclusive",
    "The search missed its canary, met empty data, or had settings under which copies go unseen.",
    "Run `attest overlap` again with its defaults, on all of the data and without empty files.",
)


class OverlapRules(Rules):
    """The policy's `[data-overlap]`."""

    #: The largest share of test items that may be found in the training data.
    max_seen: Share = 0.05
    #: The largest share of test items that the search may be unable to compare.
    max_unexamined: Annotated[float, Field(ge=0, lt=1)] = 0.5


class DataOverlap(Record):
    """A search of training data for the items of a test set. It holds none of their values."""

    heading = "Data overlap"
    remedy = "Run `attest overlap --train PATH --test PATH --out FILE`, and give FILE as evidence."
    rules = OverlapRules
    ages = False

    kind: Literal["data-overlap"] = "data-overlap"
    version: Literal[1] = 1
    # The digest of each training set, and that of the test set.
    train: Annotated[tuple[Digest, ...], Field(min_length=1)]
    test: Digest
    methods: tuple[Literal["ngrams", "rows", "ids", "files"], ...]
    ngram: Count
    id_columns: tuple[str, ...] = ()

    train_items: Count
    train_bytes: Count
    empty_files: Count = 0
    # Files of either set in a format that cannot be searched.
    unread_files: Count = 0
    canaries_planted: Count
    canaries_found: Count

    items: Count
    # Each test item is in exactly one of these five.
    seen: Count
    clean: Count
    # Rows that match no more often than chance explains.
    by_chance: Count = 0
    too_short: Count = 0
    # Rows that any data of this kind would hold, or whose columns the training data lacks.
    not_comparable: Count = 0

    @property
    def unexamined(self) -> int:
        """How many test items are known neither to be seen nor to be clean."""
        return self.too_short + self.not_comparable

    @override
    def judge(self, context: Context) -> Judgement:
        rules = OverlapRules.of(context.policy)
        limit, share = Limit(most=rules.max_seen), self.seen / max(self.items, 1)
        summary = (
            f"{self.seen:,} of {plural(self.items, 'test item')} ({share:.1%}) seen in "
            f"{plural(self.train_items, 'training item')}; {_percent(rules.max_seen)} allowed"
        )
        if "files" in self.methods:
            summary += "; compared byte for byte, so a re-saved copy is missed"
        if self.by_chance:
            summary += f"; {self.by_chance:,} more match by chance"
        if self.unexamined:
            summary += f"; {self.unexamined:,} not examined"
        reasons = [*self._contradictions(), *self._blindness(), *self._findings(rules)]
        can_fail = limit.can_miss(SHARE, margin=ANY_RESULT)
        if not can_fail:
            reasons.append(NO_LIMIT("No overlap would be over max_seen.", "max_seen"))
        facts: dict[str, JsonValue] = {"seen_share": share, "unexamined": self.unexamined}
        facts |= self.model_dump(mode="json", exclude=set(Record.model_fields))
        return Judgement(summary, facts, reasons, "pass" if can_fail else "recorded")

    def _contradictions(self) -> Iterator[Reason]:
        counted = self.seen + self.clean + self.by_chance + self.unexamined
        if counted != self.items:
            text = f"It has {plural(self.items, 'test item')}, but accounts for {counted:,}."
            yield CONTRADICTION(text, "items")
        if self.test in self.train and self.seen < self.items:
            yield CONTRADICTION(
                "The test set is a training set, yet not all of it is seen.", "test"
            )

    def _blindness(self) -> Iterator[Reason]:
        if not (self.items and self.train_items and self.train_bytes and self.methods):
            yield BLIND("Nothing was compared.", "nothing")
        if not 0 < self.canaries_found == self.canaries_planted:
            text = f"It found {self.canaries_found:,} of {self.canaries_planted:,} planted copies."
            yield BLIND(text, "canary")
        if self.empty_files:
            yield BLIND(f"The training data has {plural(self.empty_files, 'empty file')}.", "empty")
        if self.unread_files:
            text = f"It passed over {plural(self.unread_files, 'file')} that it cannot read."
            yield BLIND(text, "unread", "Convert them, or move them out of the data set's folder.")
        if not SHORTEST_NGRAM <= self.ngram <= LONGEST_NGRAM:
            text = (
                f"Its n-grams have {self.ngram:,} words, not {SHORTEST_NGRAM} to {LONGEST_NGRAM}."
            )
            yield BLIND(text, "ngram")

    def _findings(self, rules: OverlapRules) -> Iterator[Reason]:
        limit, items = Limit(most=rules.max_seen), max(self.items, 1)
        causes = {
            "too short to examine": self.too_short,
            "too common to tell from chance, or without columns to compare": self.not_comparable,
        }
        told = " and ".join(f"{count:,} {why}" for why, count in causes.items() if count)
        gap = f"Of {plural(self.items, 'test item')}, it found {told}."
        if limit.is_over(self.seen / items):
            text = (
                f"The training data holds {self.seen:,} of {plural(self.items, 'test item')} "
                f"({self.seen / items:.1%}), over the limit of {_percent(rules.max_seen)}."
            )
            by_id = (
                f" An equal {some(self.id_columns)} was enough. If that means nothing, attach what "
                "`attest overlap --id none` writes."
            )
            yield SEEN(text, remedy=SEEN.remedy + by_id * bool(self.id_columns))
        elif limit.is_over(self.seen / max(items - self.unexamined, 1)):
            yield UNEXAMINED(f"{gap} Among the rest, over {_percent(rules.max_seen)} were seen.")
        elif Limit(most=rules.max_unexamined).is_over(self.unexamined / items):
            yield UNEXAMINED(gap)
        elif self.unexamined:
            yield PARTLY_EXAMINED(gap)

    @override
    def left_open(self, reason: Reason, later: Sequence[Self], context: Context) -> list[str]:
        searched = {train for record in later if record.test == self.test for train in record.train}
        return [] if searched >= set(self.train) else ["the same training and test data"]


def _percent(share: float) -> str:
    return f"{share * 100:g}%"
