"""Verifying: signature, statement, passport contents, model files, and only then policy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from attest.authentic.public_keys import KeySource
from attest.authentic.reading import check_expected
from attest.authentic.sealing import check_pages
from attest.authentic.trusted import Trust, TrustOptions
from attest.authentic.workers import Progress, worker_count
from attest.core.common.errors import InputError
from attest.core.common.text import parse_time
from attest.core.decision.assessing import decide
from attest.core.decision.case import Case
from attest.disk.paths import StrPath, several
from attest.disk.settings import load_policy
from attest.models.copies import Leeway, check_model
from attest.operations import lineage
from attest.operations.clock import now
from attest.operations.history import History
from attest.operations.nearby import of_same_weights
from attest.operations.request import Request
from attest.passports.audit import WEIGHTS_NOT_CHECKED, Audit
from attest.passports.locating import owner_of, passport_of, passports_near
from attest.passports.opening import open_case
from attest.sources.archive import Archive
from attest.sources.source import Source
from attest.sources.urls import open_sources


@dataclass(frozen=True, kw_only=True)
class VerifyRequest(Request):
    """All that a verification takes. Trust and policy come from here and nowhere else."""

    model: StrPath | None = None
    key: KeySource | Sequence[KeySource] | None = None
    identity: str | Sequence[str] | None = None
    issuer: str | Sequence[str] | None = None
    trusted_root: StrPath | None = None
    tsa_root: StrPath | Sequence[StrPath] | None = None
    sealed_by: KeySource | Sequence[KeySource] | None = None
    passport: StrPath | None = None
    skip_model: bool = False
    stage: str = "production"
    policy: StrPath | None = None
    at: datetime | str | None = None
    allow_withheld: bool = False
    parent: StrPath | None = None
    parent_model: StrPath | None = None
    baseline: StrPath | None = None
    allow_missing: bool = False
    expect_digest: str | None = None
    jobs: int | None = None
    log: StrPath | None = None
    log_key: KeySource | None = None

    @cached_property
    def trust(self) -> TrustOptions:
        """The arguments that say whom to trust."""
        return TrustOptions(
            keys=several(self.key),
            identities=several(self.identity),
            issuers=several(self.issuer),
            trusted_root=self.trusted_root,
            tsa_roots=several(self.tsa_root),
            sealed_by=several(self.sealed_by),
        )


def audit(request: VerifyRequest, progress: Progress | None = None) -> Audit:
    """Verify and decide. Raises if the model is not authentic; a denial is returned."""
    if request.model is None and not request.skip_model:
        raise InputError(
            "No model is named, so its weights cannot be checked.",
            "Name the model, or pass --skip-model to check the passport alone.",
        )
    if request.skip_model and request.parent_model is not None:
        raise InputError("--parent-model cannot be used with --skip-model.", "Leave out one.")
    verifier = Verifier(request)
    source = verifier.find()
    case = verifier.open(source)
    if (model := verifier.model) and not request.skip_model:
        extent = check_model(model, case.passport, source, verifier.leeway, request.jobs, progress)
        case = verifier.with_base(replace(case, extent=extent, weights_checked=True), progress)
    return verifier.conclude(case, source)


class Verifier:
    """The steps of a verification. The policy, the keys and the clock are read once for all."""

    def __init__(self, request: VerifyRequest) -> None:
        self.request = request
        self.policy_file = load_policy(request.policy)
        self.policy = policy = self.policy_file.policy
        # These two calls refuse a mistyped stage or --jobs now, before the weights are read.
        policy.stages.is_protected(request.stage)
        worker_count(request.jobs)
        self.at = now() if request.at is None else parse_time(request.at, "--at")
        self.leeway = Leeway(
            allow_missing=request.allow_missing,
            allow_changes=policy.allow_changes,
            allow_exclusions=policy.allow_exclusions,
        )
        self.trust = Trust(request.trust, self.policy_file.signers)
        if not self.trust.has_role("release"):
            raise InputError(
                "No signer is trusted to release, so nothing could verify.",
                "Pass --key KEY.pub, or --identity with --issuer, or name a signer in the policy.",
            )
        self.history = History(request.log, request.log_key, self.policy_file, self.trust, self.at)
        baseline = None if lineage.is_first_release(request.baseline) else request.baseline
        self.model, self._passport, self._parent, self._parent_model, self._baseline = open_sources(
            (request.model, "the model"),
            (request.passport, "the passport"),
            (request.parent, "--parent"),
            (request.parent_model, "--parent-model"),
            (baseline, "--baseline"),
        )
        if self.model and (owner := owner_of(self.model)):
            self.model, self._passport = owner, self._passport or self.model

    def find(self) -> Source:
        """The files of the passport that the request names."""
        return passport_of(self.model, self._passport)

    def open(self, source: Source, may_withhold: bool = False) -> Case:
        """Check everything that can be checked without the model's files."""
        request, trust = self.request, self.trust
        page_notes = check_pages(source, trust)
        may_withhold |= request.allow_withheld or (isinstance(source, Archive) and bool(source.pdf))
        case = open_case(source, trust.check_release, trust.check, may_withhold)
        trust.check_not_revoked(case.passport.digest, case.passport.model_digest)
        if request.expect_digest is not None:
            check_expected(case.passport, request.expect_digest)
        if self._baseline:
            case = replace(case, baseline=lineage.read_baseline(self._baseline, trust)[0])
        elif request.baseline is not None:
            case = replace(case, baseline="none")
        case = lineage.with_ancestors(case, self._parent, trust, self.policy, self.at)
        near = of_same_weights(case.inventory, passports_near(self.model, source), trust)
        case = self.history.complete(case, near)
        notes = [*page_notes, *case.notes]
        if request.skip_model:
            notes.append(WEIGHTS_NOT_CHECKED())
        return replace(case, notes=tuple(notes))

    def with_base(self, case: Case, progress: Progress | None) -> Case:
        """Hash the base model's files too, if the request names them."""
        if self._parent is None:
            if self._parent_model is not None:
                raise InputError(
                    "--parent-model needs --parent.", "Give --parent the base's passport."
                )
            return case
        leeway, jobs = self.leeway._replace(allow_exclusions=()), self.request.jobs
        return lineage.with_base(case, self._parent, self._parent_model, leeway, jobs, progress)

    def conclude(self, case: Case, source: Source, stage: str | None = None) -> Audit:
        """Apply the policy to all that was found, by default for the request's stage."""
        policy, stage = self.policy_file, stage or self.request.stage
        result, assessment = decide(case, policy.policy, policy.digest, stage, self.at)
        if url := (self.model and self.model.url) or source.url:
            result = result.model_copy(update={"source": url})
        return Audit(result, case, assessment.judged, policy, source)
