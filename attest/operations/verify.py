"""Verifying: signature, statement, passport contents, model files, and only then policy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from attest.authentic.embedded import check_embedded
from attest.authentic.public_keys import KeySource
from attest.authentic.trusted import Trust, TrustOptions
from attest.core.common.errors import Denied, InputError
from attest.core.common.text import parse_time
from attest.core.decision.assessing import decide
from attest.core.decision.passport import Extent, Leeway, VerifiedPassport
from attest.core.decision.results import Verification
from attest.core.formats.manifest import Hidden
from attest.disk.paths import StrPath, as_path, several
from attest.disk.settings import load_policy
from attest.models.compare import check_model
from attest.models.hidden_code import find_hidden_code
from attest.models.workers import Progress, worker_count
from attest.operations import relatives
from attest.operations.clock import now
from attest.operations.relatives import with_base
from attest.operations.stored import check_stored
from attest.passports.audit import WEIGHTS_NOT_CHECKED, Audit
from attest.passports.expected import check_expected
from attest.passports.opening import locate, open_store, other_passports
from attest.passports.places import others_near, passport_of
from attest.passports.reading import read_passport
from attest.passports.remote import owner_of, pin
from attest.passports.sealing import check_pages
from attest.passports.store import Store, is_url


@dataclass(frozen=True)
class VerifyRequest:
    """All that a verification takes. Trust and policy come from here and nowhere else."""

    model: StrPath | None = None
    trust: TrustOptions = TrustOptions()  # noqa: RUF009 (frozen)
    passport: StrPath | None = None
    skip_model: bool = False
    stage: str = "production"
    policy: StrPath | None = None
    at: datetime | str | None = None
    allow_withheld: bool = False
    parent: StrPath | None = None
    jobs: int | None = None
    baseline: StrPath | None = None
    allow_missing: bool = False
    expect_digest: str | None = None
    parent_model: StrPath | None = None


def verify(
    model: StrPath | None = None,
    *,
    key: KeySource | Sequence[KeySource] | None = None,
    identity: str | Sequence[str] | None = None,
    issuer: str | Sequence[str] | None = None,
    trusted_root: StrPath | None = None,
    tsa_root: StrPath | Sequence[StrPath] | None = None,
    passport: StrPath | None = None,
    skip_model: bool = False,
    stage: str = "production",
    policy: StrPath | None = None,
    at: datetime | str | None = None,
    allow_withheld: bool = False,
    parent: StrPath | None = None,
    jobs: int | None = None,
    baseline: StrPath | None = None,
    allow_missing: bool = False,
    expect_digest: str | None = None,
    parent_model: StrPath | None = None,
    sealed_by: KeySource | Sequence[KeySource] | None = None,
) -> Verification:
    """Return only if the model is authentic and allowed at `stage`.

    Raises `NotAuthentic` or `Denied` otherwise, and `InputError` if it could not run.
    """
    signers = (several(key), several(identity), several(issuer))
    trust = TrustOptions(*signers, trusted_root, several(tsa_root), several(sealed_by))
    rest = (allow_withheld, parent, jobs, baseline, allow_missing, expect_digest, parent_model)
    request = VerifyRequest(model, trust, passport, skip_model, stage, policy, at, *rest)
    result = audit(request).result
    if result.decision != "allowed":
        raise Denied(*result.reasons, result=result)
    return result


def audit(request: VerifyRequest, progress: Progress | None = None) -> Audit:
    """Verify and decide. Raises if the model is not authentic; a denial is returned."""
    if request.model is None and not request.skip_model:
        raise InputError(
            "No model is named, so its weights cannot be checked.",
            "Name the model, or pass --skip-model to check the passport alone.",
        )
    if request.skip_model and request.parent_model is not None:
        raise InputError("--skip-model checks no files, so --parent-model is idle.", "Drop one.")
    verifier = Verifier(request)
    opened = verifier.open(*verifier.find())
    model = verifier.request.model
    if model is not None and not request.skip_model:
        opened = verifier.with_model(opened, *verifier.check(opened, model, progress))
        opened = verifier.with_base(opened, progress)
    return verifier.conclude(opened)


class Opened(NamedTuple):
    """A passport on its way to a decision, with the digest that each of its files had."""

    verified: VerifiedPassport
    store: Store
    digests: dict[str, str]


class Verifier:
    """The steps of a verification, under one reading of the policy, the keys and the clock."""

    def __init__(self, request: VerifyRequest) -> None:
        self.policy_file = load_policy(request.policy)
        self.policy = self.policy_file.policy
        # A mistyped stage should not cost a pass over 4 TB.
        self.policy.stages.is_protected(request.stage)
        self.workers = worker_count(request.jobs)
        self.at = now() if request.at is None else parse_time(request.at, "--at")
        self.leeway = Leeway(request.allow_missing, self.policy.allow_changes)
        self.trust = Trust(request.trust, self.policy_file)
        if not self.trust.has_role("release"):
            raise InputError(
                "No signer is trusted to release, so nothing could verify.",
                "Pass --key KEY.pub, or --identity with --issuer, or name a signer in the policy.",
            )
        places = ("model", "passport", "parent", "parent_model", "baseline")
        if urls := {name: url for name in places if is_url(url := getattr(request, name))}:
            request = replace(request, **pin(urls))  # type: ignore[arg-type]
            if is_url(named := request.model) and (owner := owner_of(named)):
                request = replace(request, model=owner, passport=request.passport or named)
        self.request = request

    def find(self) -> tuple[Store, Sequence[Path | Store]]:
        """The passport that the request names, and the others that lie near it."""
        model, passport = self.request.model, self.request.passport
        if is_url(model) or is_url(passport):
            store = passport_of(model, passport)
            return store, others_near(model, store)
        store = open_store(locate(model, passport))
        return store, other_passports(model, store.path)

    def open(self, store: Store, others: Sequence[Path | Store] = ()) -> Opened:
        """Everything that can be checked without the model's files."""
        request, trust = self.request, self.trust
        notes, baseline, may_withhold = [], None, request.allow_withheld or bool(store.pdf)
        if store.pdf or request.trust.sealed_by:
            notes = check_pages(store, trust, request.trust)
        passport, digests = read_passport(store, trust.check_release, trust.check, may_withhold)
        trust.check_not_revoked(passport.digest, passport.model_digest)
        if request.expect_digest is not None:
            check_expected(passport, request.expect_digest)
        linked = request.parent is not None
        if others or passport.predicate.parent or linked or request.baseline is not None:
            baseline = relatives.read_baseline(request.baseline, trust)
            passport, of_lineage = relatives.with_lineage(passport, request.parent, trust)
            notes += of_lineage
            notes += relatives.adverse_elsewhere(passport, others, trust, self.policy, self.at)
        records = [piece.record for piece in passport.all_evidence()]
        if any(record.embedded() for record in records):
            passport = replace(passport, embedded=check_embedded(trust, records))
        notes += [WEIGHTS_NOT_CHECKED] * request.skip_model
        verified = VerifiedPassport(passport, False, linked, tuple(notes), baseline)
        return Opened(verified, store, digests)

    def check(
        self, opened: Opened, model: StrPath, progress: Progress | None
    ) -> tuple[Extent, tuple[Hidden, ...]]:
        """Hash the model. Returns how much of it is there, and the code under its exclusions."""
        passport, store = opened.verified.passport, opened.store
        how = (self.request.jobs, progress, self.leeway)
        if is_url(model):
            return check_stored(model, passport, store, self.policy.allow_exclusions, *how)
        path, states = as_path(model, "the model"), passport.hash_states
        listing, extent = check_model(path, passport.manifest, states, store.folder, *how)
        if not listing.excluded:
            return extent, ()
        return extent, find_hidden_code(listing, self.policy.allow_exclusions)

    @staticmethod
    def with_model(opened: Opened, extent: Extent, hidden: tuple[Hidden, ...]) -> Opened:
        passport = replace(opened.verified.passport, hidden=hidden)
        verified = replace(opened.verified, passport=passport, weights_checked=True, extent=extent)
        return opened._replace(verified=verified)

    def with_base(self, opened: Opened, progress: Progress | None) -> Opened:
        """Hash the base model's files too, if they are named."""
        parent, files = self.request.parent, self.request.parent_model
        if parent is None and files is None:
            return opened
        how = (self.leeway, self.workers, progress)
        return opened._replace(verified=with_base(opened.verified, parent, files, *how))

    def conclude(self, opened: Opened) -> Audit:
        (verified, store, digests), model = opened, self.request.model
        stage, policy_digest = self.request.stage, self.policy_file.digest
        result, assessment = decide(verified, self.policy, policy_digest, stage, self.at)
        if source := str(model) if is_url(model) else store.url:
            result = result.model_copy(update={"source": source})
        rest = (self.policy_file, store, digests, verified.baseline)
        return Audit(result, verified.passport, assessment.judged, *rest)
