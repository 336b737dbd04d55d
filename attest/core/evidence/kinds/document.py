"""A document that a person wrote. attest keeps and lists it, and does not read it."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import JsonValue
from typing_extensions import override

from attest.core.common.base import Count, Digest
from attest.core.common.codes import Reason
from attest.core.evidence.record import VOUCHES_FOR_NOTHING, Context, Judgement, Record


class Document(Record):
    """A file that the release description names as a document."""

    heading = "Document"
    measures = False

    kind: Literal["document"] = "document"
    version: Literal[1] = 1
    title: str
    sha256: Digest
    size: Count

    @override
    def judge(self, context: Context) -> Judgement:
        empty = [] if self.size else [VOUCHES_FOR_NOTHING("The document is empty.")]
        facts: dict[str, JsonValue] = {"title": self.title, "size": self.size}
        return Judgement(self.title, facts, empty, unopposed="recorded")

    @override
    def left_open(self, reason: Reason, later: Sequence[Self], context: Context) -> list[str]:
        return [] if any(document.title == self.title for document in later) else [repr(self.title)]
