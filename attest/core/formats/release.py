"""The release description: what the signer declares about a model."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field

from attest.core.common.base import Digest, Frozen, Text, added
from attest.core.common.text import some
from attest.core.formats.datasets import Dataset
from attest.core.formats.system import Hosted

MOST_SAMPLES = 10**12
# `high-risk-annex-i` is Section A of that annex, and `high-risk-annex-i-b` is Section B.
_HighRisk = Literal["high-risk-annex-iii", "high-risk-annex-i", "high-risk-annex-i-b"]
Classification = Literal[_HighRisk, "gpai-systemic-risk", "gpai", "none"]
# The five threats of Article 15(5), third subparagraph.
Threat = Literal["data-poisoning", "model-poisoning", "evasion", "confidentiality", "model-flaws"]
Phase = Literal["before-mitigation"]


class AiAct(Frozen):
    """What the signer declares about the release under the EU AI Act."""

    role: Literal["provider", "deployer", "importer", "distributor"] | None = None
    classification: tuple[Classification, ...] = ()
    reasons: str | None = None
    placed_on_market: date | None = None
    learns_after_release: bool | None = None
    # Whether the tested verifier, or the tested reward, is still at work in the released system.
    verifier_in_system: bool | None = None
    reward_in_system: bool | None = None
    put_into_service: date | None = added(None)
    # A free and open licence, with public weights, architecture and usage: Article 53(2).
    open_licence: bool | None = added(None)


class DeclaredAccuracy(Frozen):
    """A level of accuracy that the provider declares, under Article 15(3)."""

    task: Text
    metric: Text
    value: float
    tolerance: float | None = Field(default=None, ge=0)
    rationale: str | None = None


class KnownGap(Frozen):
    """A provision for which the signer knows that evidence is still to come."""

    provision: Text
    owner: str | None = None
    due: date | None = None
    note: str | None = None


class PublisherSignature(Frozen):
    """The publisher's own OpenSSF signature, `model.sig`. Who made it was not checked."""

    attachment: Digest
    claimed_signer: str | None
    # Whether it lists every file that decides how the model behaves, with the same digest.
    covers_model: bool


class Upstream(Frozen):
    """Where a third party's model came from. How it was trained is not known."""

    source: Text
    revision: Text | None = None
    base_models: tuple[Text, ...] = ()
    # Whether the Hub client's own records showed that the files are as it downloaded them.
    as_downloaded: bool = False
    signature: PublisherSignature | None = None

    @property
    def label(self) -> str:
        """The source at its revision."""
        return "@".join(filter(None, (self.source, self.revision)))

    @property
    def sentences(self) -> list[str]:
        """What is known of the model's origin, for people."""
        said = [f"Taken from {self.label}, on the signer's word."]
        said += ["The files are as the Hub's client downloaded them."] * self.as_downloaded
        said += [f"Its card names the base {some(self.base_models)}."] * bool(self.base_models)
        if signature := self.signature:
            extent = (
                "lists these files" if signature.covers_model else "does not list all its files"
            )
            signer = f" It claims to be by {signature.claimed_signer}." * bool(
                signature.claimed_signer
            )
            said.append(
                f"The publisher's model.sig {extent}, and its signer was not checked.{signer}"
            )
        return said


class Release(Frozen):
    """The signer's own statements. They are signed, and nothing here is measured."""

    name: str | None = None
    version: str | None = None
    provider: str | None = None
    intended_purpose: str | None = None
    base_model: str | None = None
    changes: str | None = None
    reward_trained: bool = True
    ai_act: AiAct = Field(default_factory=AiAct)
    declared_accuracy: tuple[DeclaredAccuracy, ...] = ()
    gaps: tuple[KnownGap, ...] = ()
    # What reports call these very weights, besides `name`.
    aliases: tuple[Text, ...] = added(())
    datasets: tuple[Dataset, ...] = added(())
    licence: Text | None = added(None)
    hosted: tuple[Hosted, ...] = added(())
    upstream: Upstream | None = added(None)


class Offer(Frozen):
    """What the signer says about one piece of evidence: what it is for, and who made it."""

    provisions: tuple[Text, ...] = ()
    threats: tuple[Threat, ...] = ()
    tester: str | None = None
    independent: bool | None = None
    note: str | None = None
    # The systemic risks that it tests, and the points of the technical file that it answers.
    risks: tuple[Text, ...] = added(())
    points: tuple[Text, ...] = added(())
    # What this report calls these very weights, and its number of samples if it gives none.
    aliases: tuple[Text, ...] = added(())
    samples: Annotated[int, Field(ge=1, le=MOST_SAMPLES)] | None = added(None)
    # The declared data set that it was measured on.
    dataset: Text | None = added(None)
    # For a file of predictions: the columns that give groups, and which column holds what.
    by: tuple[Text, ...] = added(())
    columns: dict[str, Text] = added({})
    # It shows a dangerous capability as it was before mitigation, so no limit judges it.
    phase: Phase | None = added(None)
