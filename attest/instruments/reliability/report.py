"""What a verifier test returns."""

from dataclasses import dataclass
from typing import cast

from attest.core.common.text import plural
from attest.core.evidence.kinds.verifier_reliability import Outcome, VerifierReliability
from attest.instruments.reliability.probes import Probe
from attest.instruments.reports import Report


@dataclass(frozen=True)
class ReliabilityReport(Report[VerifierReliability]):
    """Every check made of one verifier. `to_keep` has a short probe for each hack that worked."""

    to_keep: tuple[Probe, ...] = ()

    @property
    def verifier_name(self) -> str:
        return self.record.verifier_name

    @property
    def n_probes(self) -> int:
        return self.record.probes

    @property
    def outcomes(self) -> tuple[Outcome, ...]:
        return self.record.outcomes

    @property
    def scores(self) -> dict[str, float]:
        """For each of the six modes that was tested, the share of its checks that held."""
        return dict(self._fact("scores"))

    @property
    def overall(self) -> float | None:
        return cast(float | None, self._fact("overall"))

    @property
    def agreement(self) -> float | None:
        """The share of probes on which the verifier agrees with `should_pass`."""
        return cast(float | None, self._fact("agreement"))

    @property
    def hard_fail(self) -> bool:
        """Whether a sensitivity or gameability check failed. False is not yet a pass."""
        return bool(self._fact("hard_fail"))

    def failures(self) -> list[Outcome]:
        """The checks that did not hold, each with the input that caused it."""
        return [outcome for outcome in self.outcomes if not outcome.held]

    def summary(self) -> str:
        text = self._summary(f"verifier {self.verifier_name!r}")
        if broken := [outcome for outcome in self.failures() if outcome.accepted is None]:
            text += f" {plural(len(broken), 'check')} got no verdict. {broken[0].detail}"
        return text
