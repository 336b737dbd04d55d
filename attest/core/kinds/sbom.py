"""An inventory of components. It is kept and listed, and says nothing about their safety."""

from typing import Literal

from attest.core.base import Count
from attest.core.record import Context, Judgement, Record
from attest.core.text import plural


class Sbom(Record):
    """A bill of materials."""

    kind: Literal["sbom"] = "sbom"
    version: Literal[1] = 1
    format: str
    components: Count
    names: tuple[str, ...] = ()

    def judge(self, context: Context) -> Judgement:
        return Judgement(
            f"{self.format} inventory of {plural(self.components, 'component')}",
            {"format": self.format, "components": self.components},
            unopposed="recorded",
        )
