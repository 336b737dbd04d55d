"""How the same items fared in two releases."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from attest.core.common.base import MAX_INTEGER, Count, Digest, Frozen


class Paired(Frozen):
    """The counts for one task, which is all that is signed."""

    # The digest of the baseline's original.
    baseline: Digest
    task: str
    items: Annotated[int, Field(ge=1, le=MAX_INTEGER)]
    broken: Count
    fixed: Count
    # The items that only one of the two has.
    unpaired: Count = 0

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.broken + self.fixed > self.items:
            raise ValueError("more items changed than there are")
        return self
