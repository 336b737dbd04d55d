"""An inventory of components. It is kept and listed, and says nothing about their safety."""

from typing import Literal

from typing_extensions import override

from attest.core.common.base import Count
from attest.core.common.text import plural
from attest.core.evidence.record import VOUCHES_FOR_NOTHING, Context, Judgement, Record


class Sbom(Record):
    """A bill of materials."""

    heading = "Bill of materials"
    measures = False

    kind: Literal["sbom"] = "sbom"
    version: Literal[1] = 1
    format: str
    components: Count
    names: tuple[str, ...] = ()

    @override
    def judge(self, context: Context) -> Judgement:
        return Judgement(
            f"{self.format} inventory of {plural(self.components, 'component')}",
            {"format": self.format, "components": self.components},
            unopposed="recorded",
            reasons=[] if self.components else [VOUCHES_FOR_NOTHING("The inventory is empty.")],
        )
