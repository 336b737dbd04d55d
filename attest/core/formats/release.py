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

    #: The signer's role under the Act.
    role: Literal["provider", "deployer", "importer", "distributor"] | None = None
    #: What the release is under the Act. `high-risk-annex-i` is Section A of that annex, and
    #: `high-risk-annex-i-b` is Section B.
    classification: tuple[Classification, ...] = ()
    #: Why that classification applies.
    reasons: str | None = None
    #: When it was placed on the market.
    placed_on_market: date | None = None
    #: `false` makes the duty on feedback loops not applicable.
    learns_after_release: bool | None = None
    #: Whether the tested grader is part of the released system.
    verifier_in_system: bool | None = None
    #: Whether the tested reward goes on training the released system.
    reward_in_system: bool | None = None
    #: When it was put into service. The ten years of retention run from the later date.
    put_into_service: date | None = added(None)
    #: Whether the licence is free and open, with public weights, architecture and usage.
    open_licence: bool | None = added(None)


class DeclaredAccuracy(Frozen):
    """A level of accuracy that the provider declares, under Article 15(3)."""

    #: The evaluation's task.
    task: Text
    #: The evaluation's metric.
    metric: Text
    #: The figure in the instructions for use, on the evaluation's own scale.
    value: float
    #: How far a measurement may differ and still match.
    tolerance: float | None = Field(default=None, ge=0)
    #: Why the metric suits the purpose.
    rationale: str | None = None


class KnownGap(Frozen):
    """A provision for which the signer knows that evidence is still to come."""

    #: The provision, such as `15(4)-1`. One with a known gap is never green.
    provision: Text
    #: Who will close the gap.
    owner: str | None = None
    #: When. After that date, the report marks the gap as overdue.
    due: date | None = None
    #: What is planned.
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

    #: The model's name. By default it is that of its folder or file.
    name: str | None = None
    #: The release's version.
    version: str | None = None
    #: Who provides it.
    provider: str | None = None
    #: What it is for, and for whom.
    intended_purpose: str | None = None
    #: The base model's name. `attest sign --parent` records a link that can be checked.
    base_model: str | None = None
    #: What changed since the last release.
    changes: str | None = None
    #: Whether a reward trained it. If so, the default policy requires reward evidence.
    reward_trained: bool = True
    ai_act: AiAct = Field(default_factory=AiAct)
    declared_accuracy: tuple[DeclaredAccuracy, ...] = ()
    gaps: tuple[KnownGap, ...] = ()
    #: What reports call these very weights, besides `name`.
    aliases: tuple[Text, ...] = added(())
    datasets: tuple[Dataset, ...] = added(())
    #: The licence, by default the model card's. `license` works too.
    licence: Text | None = added(None)
    hosted: tuple[Hosted, ...] = added(())
    upstream: Upstream | None = added(None)


class Offer(Frozen):
    """What the signer says about one piece of evidence: what it is for, and who made it."""

    #: The provisions of the AI Act that it is offered for, such as `15(3)`.
    provisions: tuple[Text, ...] = ()
    #: The threats of Article 15(5) that it tests.
    threats: tuple[Threat, ...] = ()
    #: Who made it.
    tester: str | None = None
    #: Whether they are independent of the provider.
    independent: bool | None = None
    #: A remark for the report's index of evidence, such as how the items were chosen.
    note: str | None = None
    #: The systemic risks that it tests.
    risks: tuple[Text, ...] = added(())
    #: The points of the technical file that it answers, such as `IV.2(d)`.
    points: tuple[Text, ...] = added(())
    #: What this report calls these very weights.
    aliases: tuple[Text, ...] = added(())
    #: Its number of samples, if the report gives none. It is shown as declared.
    samples: Annotated[int, Field(ge=1, le=MOST_SAMPLES)] | None = added(None)
    #: The name or role of the declared data set that it was measured on.
    dataset: Text | None = added(None)
    #: For predictions, the columns that give groups. `sex,age` is their crossing.
    by: tuple[Text, ...] = added(())
    #: For predictions, which column holds what, as in `{ label = "defaulted" }`.
    columns: dict[str, Text] = added({})
    #: Marks a dangerous capability as it was before mitigation, so that no limit judges it.
    phase: Phase | None = added(None)
