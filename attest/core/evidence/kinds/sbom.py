"""An inventory of components. It shows no search for flaws, but may declare some."""

from typing import Literal

from typing_extensions import override

from attest.core.common.base import Count, added
from attest.core.common.text import plural
from attest.core.evidence.kinds.dependency_scan import FINDING, Flaw, blocking_reasons
from attest.core.evidence.record import VOUCHES_FOR_NOTHING, Context, Judgement, Record

_IF_DECLARED = "To accept the risk, or once it is fixed, waive it with `attest endorse --waive`."


class Sbom(Record):
    """A bill of materials."""

    heading = "Bill of materials"
    measures = False

    kind: Literal["sbom"] = "sbom"
    version: Literal[1] = 1
    format: str
    components: Count
    names: tuple[str, ...] = ()
    # The flaws that its VEX statements say apply, or may apply.
    findings: tuple[Flaw, ...] = added(())

    @override
    def judge(self, context: Context) -> Judgement:
        reasons = [
            reason.model_copy(update={"remedy": _IF_DECLARED})
            for reason in blocking_reasons(FINDING, self.findings, context)
        ]
        if not self.components:
            reasons.append(VOUCHES_FOR_NOTHING("The inventory is empty."))
        return Judgement(
            f"{self.format} inventory of {plural(self.components, 'component')}",
            {"format": self.format, "components": self.components},
            unopposed="recorded",
            reasons=reasons,
        )
