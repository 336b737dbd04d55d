"""Verifying: signature, statement, passport contents, model files, and only then policy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from attest.authentic.public_keys import KeySource, fingerprint
from attest.authentic.reading import check_expected
from attest.authentic.sealing import check_pages
from attest.authentic.trusted import Trust, TrustOptions
from attest.authentic.workers import Progress, worker_count
from attest.core.common.errors import InputError, about
from attest.core.common.text import parse_time
from attest.core.decision.assessing import decide
from attest.core.decision.case import Case
from attest.core.formats.identity import Signer, bare_digest
from attest.disk.paths import StrPath, several
from attest.disk.settings import PolicyFile, load_policy
from attest.models.copies import Leeway
from attest.models.systems import check_model
from attest.operations import lineage
from attest.operations.clock import now
from attest.operations.history import History
from attest.operations.nearby import open_nearby
from attest.operations.replaying import AS_REPORTED, Replay
from attest.operations.request import Request
from attest.passports.audit import WEIGHTS_NOT_CHECKED, Audit
from attest.passports.components import (
    Place,
    locate_components,
    with_components_elsewhere,
    with_own_passports,
)
from attest.passports.locating import owner_of, passport_of
from attest.passports.opening import open_case
from attest.sources.archive import Archive
from attest.sources.source import Source
from attest.sources.urls import open_source, open_sources

# Where components lie, by name. The command line gives each as `NAME=PLACE`.
Components = Mapping[str, StrPath] | str | Sequence[str]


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
    parent: StrPath | Sequence[StrPath] | None = None
    component: Components = ()
    parent_model: StrPath | None = None
    baseline: StrPath | None = None
    allow_missing: bool = False
    expect_digest: str | None = None
    jobs: int | None = None
    log: StrPath | None = None
    log_key: KeySource | None = None
    as_reported: bool = False
    confirm: str | Sequence[str] = ()

    @property
    def components(self) -> dict[str, StrPath]:
        """The place of each component that the verifier names."""
        if isinstance(self.component, Mapping):
            return dict(self.component)
        pairs = [text.partition("=") for text in several(self.component)]
        places: dict[str, StrPath] = {name: place for name, _, place in pairs if place}
        if len(places) < len(pairs):
            raise InputError("A --component is repeated, or lacks its place.", "Write NAME=PLACE.")
        return places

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
    return verified(request, progress)[1]


def verified(request: VerifyRequest, progress: Progress | None) -> tuple["Verifier", Audit]:
    """As `audit`, with the verifier, which knows what was used."""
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
        leeway = verifier.leeway(case)
        extent = check_model(model, case, source, leeway, request.jobs, progress)
        case = replace(case, extent=extent, weights_checked=True)
        case = verifier.with_others(case, source, progress)
    return verifier, verifier.conclude(case, source)


class Verifier:
    """The steps of a verification. The policy, the keys and the clock are read once for all."""

    def __init__(
        self, request: VerifyRequest, at_hand: Callable[[str], Source | None] = lambda digest: None
    ) -> None:
        self.request, self._at_hand = request, at_hand
        self.replay = replay = _replay(request)
        self.policy_file = replay.policy_file if replay else load_policy(request.policy)
        self.policy = policy = self.policy_file.policy
        # These two calls refuse a mistyped stage or --jobs now, before the weights are read.
        policy.stages.is_protected(request.stage)
        worker_count(request.jobs)
        self.at = now() if request.at is None else parse_time(request.at, "--at")
        self.at = replay.time(request.at) if replay else self.at
        self.trust = replay.trust if replay else Trust(request.trust, self.policy_file.signers)
        if not self.trust.has_role("release"):
            raise InputError(
                "No signer is trusted to release, so nothing could verify.",
                "Pass --key KEY.pub, or --identity with --issuer, or name a signer in the policy.",
            )
        self.history = (
            replay.history(request.log)
            if replay
            else History(request.log, request.log_key, self.policy_file, self.trust, self.at)
        )
        word = replay.inputs.baseline if replay else request.baseline
        self.is_first = lineage.is_first_release(word)
        baseline = None if self.is_first else request.baseline
        parents, components = several(request.parent), request.components
        if request.parent_model is not None and len(parents) != 1:
            fix = "Give --parent the base's passport. For a merge, give each parent's folder."
            raise InputError("--parent-model needs --parent, and only one.", fix)
        self.model, self._passport, self._parent_model, self._baseline, *others = open_sources(
            (request.model, "the model"),
            (request.passport, "the passport"),
            (request.parent_model, "--parent-model"),
            (baseline, "--baseline"),
            *((parent, "--parent") for parent in parents),
            *((place, "--component") for place in components.values()),
        )
        opened = list(filter(None, others))
        self._parents = opened[: len(parents)]
        self._components = dict(zip(components, opened[len(parents) :], strict=True))
        # The passports of the parents and of the baseline that the decision uses.
        self.parents = self._parents or (replay.parents() if replay else [])
        self.baseline_source: Source | None = None
        if replay:
            self._baseline = replay.baseline()
        if self.model and (owner := owner_of(self.model)):
            self.model, self._passport = owner, self._passport or self.model

    def find(self) -> Source:
        """The files of the passport that the request names."""
        return self.replay.report if self.replay else passport_of(self.model, self._passport)

    def open(self, source: Source, may_withhold: bool = False) -> Case:
        """Check everything that can be checked without the model's files."""
        request, trust, replay = self.request, self.trust, self.replay
        page_notes = check_pages(source, replay.own if replay else trust)
        may_withhold |= request.allow_withheld or (isinstance(source, Archive) and bool(source.pdf))
        case = open_case(source, trust.check_release, trust.check, may_withhold)
        trust.check_not_revoked(case.passport.digest, case.passport.model_digest)
        if request.expect_digest is not None:
            check_expected(case.passport, request.expect_digest)
            _check_pins_every_part(case, request.expect_digest)
        place = self._place(case, source)
        case = with_own_passports(case, place, trust.check_component, trust.check, may_withhold)
        for name, _, part in case.descendants():
            with about(f"Component {name}"):
                trust.check_not_revoked(part.passport.digest, part.passport.model_digest)
        if self._baseline:
            baseline, self.baseline_source = lineage.read_baseline(self._baseline, trust)
            case = replace(case, baseline=baseline)
        elif self.is_first:
            case = replace(case, baseline="none")
        for parent in self.parents:
            case = lineage.with_parent(case, parent, trust, self.policy, self.at)
        # A report's reader will not have the passports that lie nearby, nor need their signers.
        heard, near = set(trust.heard), open_nearby(place, trust)
        trust.heard = heard
        case = self.history.complete(case, near)
        if replay:
            replay.check_confirmed(self.heard())
            case = replay.as_observed(
                case, request.allow_missing, bool(self._parents) and not request.skip_model
            )
            page_notes.insert(0, AS_REPORTED())
        notes = [*page_notes, *case.notes]
        if request.skip_model:
            notes.append(WEIGHTS_NOT_CHECKED())
        return replace(case, notes=tuple(notes))

    def heard(self) -> list[Signer]:
        """Everyone whose signature has had a say, the log's keeper and cosigners included."""
        signers = list(self.trust.heard)
        if releases := self.history.releases:
            demands = releases.log.trust
            named = [("The log", demands.key), *(("A cosigner", key) for key in demands.cosigners)]
            signers[:0] = [Signer(key=fingerprint(key), name=name) for name, key in named if key]
        once = {(one.key, one.identity, one.issuer): one for one in signers}
        return [once[credential] for credential in sorted(once, key=str)]

    def _place(self, case: Case, source: Source) -> Place:
        must_find = not self.request.skip_model
        return locate_components(
            case, self.model, source, self._components, must_find, self._at_hand
        )

    def leeway(self, case: Case) -> Leeway:
        """How far the copy may differ from what was signed."""
        return Leeway.of(self.policy, case, self.request.allow_missing)

    def with_others(self, case: Case, source: Source, progress: Progress | None) -> Case:
        """Hash what lies outside the model too: components, and bases that the request names."""
        jobs, leeway = self.request.jobs, self.leeway(case)
        case = with_components_elsewhere(case, self._place(case, source), leeway, jobs, progress)
        leeway = leeway._replace(allow_exclusions=(), components={})
        for parent in self._parents:
            case = lineage.with_base(case, parent, self._parent_model, leeway, jobs, progress)
        return case

    def conclude(self, case: Case, source: Source, stage: str | None = None) -> Audit:
        """Apply the policy to all that was found, by default for the request's stage."""
        stage = stage or self.request.stage
        audited = self._audit(case, self._place(case, source), self.policy_file, stage)
        url = (self.model and self.model.url) or source.url
        update = {"source": url, "as_reported": self.replay is not None}
        return replace(audited, result=audited.result.model_copy(update=update))

    def _audit(self, case: Case, place: Place, file: PolicyFile, stage: str) -> Audit:
        result, assessment = decide(case, file.policy, file.digest, stage, self.at)
        components = {}
        for entry, part in case.parts:
            own = replace(file, policy=file.policy.for_component(entry.name))
            components[entry.name] = self._audit(part, place.components[entry.name], own, stage)
        return Audit(result, case, assessment.judged, file, place.passport, components=components)


def _replay(request: VerifyRequest) -> Replay | None:
    """The inputs of the report whose decision is to be repeated, if one is."""
    if not request.as_reported:
        if request.confirm:
            raise InputError("--confirm goes with --as-reported.", "Leave out --confirm.")
        return None
    own = {"--policy": request.policy, "--baseline": request.baseline, "--log-key": request.log_key}
    if flag := next((flag for flag, value in own.items() if value is not None), None):
        raise InputError(
            f"--as-reported takes the report's own inputs, so {flag} cannot be used with it.",
            "To decide under your own, leave out --as-reported.",
        )
    if request.passport is None:
        raise InputError("--as-reported needs a PDF report.", "Name it with --passport.")
    report = passport_of(None, open_source(request.passport, "the passport"))
    return Replay(report, request.trust, several(request.confirm))


def _check_pins_every_part(case: Case, expected: str) -> None:
    manifests = [release.passport.manifest for release in case.tree()]
    is_apart = any(one.hosted or len(one.folders) < len(one.components) for one in manifests)
    if is_apart and bare_digest(expected) != case.passport.digest:
        raise InputError(
            "A model digest covers neither a hosted model nor a component that lives elsewhere.",
            "Give --expect-digest the Passport line that `attest sign` printed.",
        )
