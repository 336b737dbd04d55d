"""Signing: one pass over the weights, the evidence beside them, one signature over both."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from attest.authentic.public_keys import KeySource
from attest.authentic.reading import UPLOAD_AGAIN
from attest.authentic.trusted import RETIRED, REVOKED, Trust, TrustOptions
from attest.authentic.workers import Progress
from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.canonical import canonical
from attest.core.common.codes import Code, Reason, encodable, is_withdrawn
from attest.core.common.errors import Denied, InputError, NotAuthentic, about
from attest.core.common.text import some
from attest.core.common.version import TOOL
from attest.core.decision.assessing import assess, describe
from attest.core.decision.case import Case
from attest.core.decision.history import NOT_CONSULTED, NOT_LOGGED, UNPUBLISHED
from attest.core.decision.results import Signed, noted
from attest.core.decision.rules import UNAPPROVED
from attest.core.formats.identity import SigningTime
from attest.core.formats.passport import Passport, check_room
from attest.core.formats.release import Offer, Release
from attest.core.formats.release_file import ReleaseFile, declared, signed_exclusions
from attest.core.formats.statement import (
    PASSPORT_TYPE,
    Attachments,
    PassportPredicate,
    write_statement,
)
from attest.core.inventory.inventory import Inventory
from attest.core.inventory.names import litter_of
from attest.disk.passport_layout import BUNDLE, ENDORSEMENTS, SUMS, first_foreign_name
from attest.disk.paths import StrPath, as_path, beside, inside, several
from attest.disk.settings import load_policy
from attest.log.reading import read_checkpoint
from attest.models.hashed import HashedModel
from attest.models.litter import LITTER
from attest.operations import lineage
from attest.operations.assembling import Description, Part, assemble
from attest.operations.baselines import Carried, named_baseline, to_be_carried
from attest.operations.carrying import Drop, Legacy, Replacement
from attest.operations.clock import now
from attest.operations.datasets import check_named, find_overlap, hash_datasets
from attest.operations.former_parts import FormerParts
from attest.operations.history import History, log_named
from attest.operations.inheriting import Parent, with_parents, with_reviews
from attest.operations.model_names import own_name
from attest.operations.nearby import open_nearby
from attest.operations.own_evidence import for_model
from attest.operations.pairing import with_counts
from attest.operations.private import keep_private, private_folder, refuse_private_files
from attest.operations.request import Request
from attest.operations.reward_signs import refuse_contradiction
from attest.operations.upstream import parse_source, take_in
from attest.passports.components import Place
from attest.passports.locating import locate
from attest.readers.evidence_files import from_record, parsed_records, passport_files
from attest.readers.model_card import read_card
from attest.readers.offers import read_evidence
from attest.readers.private_originals import mark_private
from attest.readers.public_records import public_names
from attest.readers.secrets import refuse_secrets
from attest.scanning.model import examine_model
from attest.signing import oms
from attest.signing.bundles import BundleSigner
from attest.signing.choosing import Key, SigningOptions, open_signer
from attest.signing.publishing import check_target, place_aside, publish_passport, state_of
from attest.sources.local import Local

SIGN_OFFS_TO_COME = Code(
    "sign-offs-to-come", "note", "The policy also requires sign-offs, which `endorse` adds."
)
UPLOAD_ANEW = Code(
    "upload-anew", "note", "The replaced passport was endorsed, so an upload must delete its files."
)
OTHER_SIGNER = Code(
    "component-by-another", "note", "A component's signer is neither this key nor in the policy."
)
LEFT_OUT = Code("left-out", "note", "Some files were left out by default.")
EXCLUSION_UNUSED = Code(
    "exclusion-unused", "note", "An exclusion matches nothing, and is signed all the same."
)


@dataclass(frozen=True, kw_only=True)
class SignRequest(Request):
    """All that signing takes."""

    model: StrPath
    signing: SigningOptions
    evidence: StrPath | Sequence[StrPath] = ()
    release: StrPath | None = None
    name: str | None = None
    version: str | None = None
    no_reward_training: bool = False
    exclude: str | Sequence[str] = ()
    out: StrPath | None = None
    force: bool = False
    stage: str | None = None
    policy: StrPath | None = None
    scan: bool = True
    oms: bool = False
    parent: StrPath | Sequence[StrPath] | None = None
    upstream: str | None = None
    jobs: int | None = None
    tsa_root: StrPath | Sequence[StrPath] | None = None
    baseline: StrPath | None = None
    model_name: str | Sequence[str] = ()
    samples: int | None = None
    by: str | Sequence[str] = ()
    dataset: str | None = None
    drop: StrPath | Sequence[StrPath] = ()
    reason: str | None = None
    private: StrPath | None = None
    publish_originals: bool = False
    log: StrPath | None = None
    log_key: KeySource | None = None


def sign(
    model: StrPath,
    *,
    key: Key | None = None,
    password: str | bytes | None = None,
    sigstore: bool = False,
    identity_token: str | None = None,
    trust_config: StrPath | None = None,
    tsa: str | None = None,
    tsa_root: StrPath | Sequence[StrPath] | None = None,
    evidence: StrPath | Sequence[StrPath] = (),
    release: StrPath | None = None,
    name: str | None = None,
    version: str | None = None,
    no_reward_training: bool = False,
    exclude: str | Sequence[str] = (),
    out: StrPath | None = None,
    force: bool = False,
    stage: str | None = None,
    policy: StrPath | None = None,
    scan: bool = True,
    oms: bool = False,
    parent: StrPath | Sequence[StrPath] | None = None,
    jobs: int | None = None,
    baseline: StrPath | None = None,
    model_name: str | Sequence[str] = (),
    samples: int | None = None,
    by: str | Sequence[str] = (),
    dataset: str | None = None,
    drop: StrPath | Sequence[StrPath] = (),
    reason: str | None = None,
    private: StrPath | None = None,
    publish_originals: bool = False,
    log: StrPath | None = None,
    log_key: KeySource | None = None,
    upstream: str | None = None,
) -> Signed:
    """Write a passport, whatever the evidence says.

    With `stage`, raise `Denied` and write nothing if that stage would deny the model.
    """
    signing = SigningOptions(
        key=key,
        password=password,
        sigstore=sigstore,
        identity_token=identity_token,
        trust_config=trust_config,
        tsa=tsa,
    )
    return sign_request(SignRequest.of(locals(), signing=signing))


class WouldDeny(Denied):
    """`sign` was given a stage that would deny. `draft` describes the passport it did not write."""

    def __init__(self, draft: Signed) -> None:
        super().__init__(*draft.reasons)
        self.draft = draft


def sign_request(request: SignRequest, progress: Progress | None = None) -> Signed:
    """Sign as `sign` does, and report the progress of hashing."""
    # Make every quick check first, so that a mistake is refused before the weights are read.
    model = as_path(request.model, "the model")
    target = locate(model, request.out)
    _check_places(model, target, request)
    drop = _dropping(request)
    policy = load_policy(request.policy)
    gated = request.stage is not None and policy.policy.stages.is_protected(request.stage)
    description = Description.read(request.release)
    described, release_path = description.file, description.path
    release = _release(described, request, model)
    upstream = _upstream(described, request)
    patterns = signed_exclusions([*described.exclude, *several(request.exclude)])
    pieces, notes = read_evidence(_offers(described, release_path, request), release.aliases)
    refuse_secrets(pieces)
    private = private_folder(request.private, model, target)
    parents = list(map(Parent.at, several(request.parent)))
    signer = open_signer(request.signing)
    if request.oms:
        oms.check_signer(signer)
    roots = TrustOptions(
        trusted_root=request.signing.trust_config, tsa_roots=several(request.tsa_root)
    )
    trust = Trust(roots, policy.signers)
    releaser = trust.add(signer.public_key or signer.signer)
    if request.stage is not None and trust.is_revoked(releaser):
        raise Denied(REVOKED(f"The policy revokes {releaser.label}."))
    if request.stage is not None and releaser.retired and releaser.retired <= now():
        raise Denied(RETIRED(f"The policy retires {releaser.label}.", remedy="Use a current key."))
    # Naming a log needs no key. It is consulted only if there is one.
    has_key = request.log_key is not None or (policy.policy.log and policy.policy.log.key)
    history = History(request.log if has_key else "none", request.log_key, policy, trust, now())
    log = None if request.log in (None, "none") else log_named(request.log, policy)
    origin = read_checkpoint(log)[2].origin if log else None
    named = named_baseline(request.baseline, description, target, trust)

    data, data_notes = hash_datasets(described.datasets, release_path)
    release = release.model_copy(update={"datasets": tuple(one.dataset for one in data)})
    check_named(pieces, release.datasets)
    hashed, parts = assemble(
        model, description, patterns, target, request.jobs, progress, trust.check, policy.policy
    )
    notes += _on_components(parts, trust)
    refuse_private_files(hashed)
    card, attached = read_card(hashed.listing.source, hashed.manifest), [p.packed for p in parts]
    release = release.model_copy(update={"licence": release.licence or card.licence})
    if upstream is not None:
        origin_of_model, signature_file = take_in(upstream, hashed, card)
        release = release.model_copy(update={"upstream": origin_of_model})
        attached += filter(None, [signature_file])
    if not release.reward_trained:
        refuse_contradiction(hashed.listing)
    examined = examine_model(hashed, scan=request.scan)
    hashed, inventory = examined.hashed, Inventory(examined.hashed.manifest)
    pieces, passed_over = for_model(pieces, inventory, model)
    pieces = mark_private(pieces, request.publish_originals)
    release = release.model_copy(update={"aliases": public_names(release.aliases)})
    if examined.scan:
        pieces.append(from_record(examined.scan, "attest-scan.json"))
    overlaps, unchecked = find_overlap(data, pieces)
    pieces, notes = [*pieces, *overlaps], [*notes, *data_notes, *unchecked]
    hashed.check_unchanged()
    seen, at = state_of(target), now()
    replacement = Replacement(
        target,
        inventory,
        releaser,
        trust,
        policy.policy,
        at,
        request.publish_originals,
        bool(examined.scan),
    )
    places = {part.entry.name: part.place for part in parts}
    place = Place(Local(model, "the model"), Local(target, "the passport"), places)
    near = open_nearby(place, trust)
    same = {p.path: o.passport for p, o in near if p.path and inventory.shares_weights(o.inventory)}
    legacy = with_parents(replacement.legacy(pieces, drop, same), parents)
    earlier = [(parent.passport, parent.case.passport) for parent in parents]
    earlier += [(place.passport, replacement.old.passport)] if replacement.old else []
    set_aside_before = [(source, other.passport) for source, other in reversed(near)]
    carried = to_be_carried(
        named, legacy.baseline, [*set_aside_before, *earlier], release.name, inventory
    )
    if named.source and isinstance(named.release, Case):
        earlier.insert(0, (named.source, named.release.passport))
    former = replacement.old and FormerParts(replacement.old, target, policy.signers)
    if former:
        notes += former.dropped(hashed.manifest, is_described=release_path is not None)
        legacy = former.with_ancestors(legacy, inventory)
    if upstream is not None and legacy.lineage:
        cause = "These weights were signed with --parent, so they are no third party's."
        raise InputError(cause, "Leave out --upstream.")
    legacy = with_reviews(legacy, earlier, hashed.manifest, at)
    notes += [*passed_over, *examined.notes, *legacy.notes, *carried.notes]
    legacy = legacy if request.log is None else replace(legacy, log=origin)
    if isinstance(named.release, Case):
        pieces, why = with_counts(legacy.pieces, named.release, named.place, policy.policy, private)
        legacy, notes = replace(legacy, pieces=pieces), notes + why
    draft, payload, files = _draft(hashed, legacy, release, attached, carried, signer)
    check_room(draft)

    parsed = parsed_records(legacy.pieces)
    # A policy that says where the baseline comes from finds it here as it will at the gate.
    source = policy.policy.baseline
    is_found = source == "signed" or (source == "log" and request.baseline is None)
    baseline = None if is_found else named.release
    case = Case(replace(draft, signer=releaser), baseline=baseline, parsed=parsed)
    withdrawals = (lineage.withdrawals_at(one.place, trust, policy.policy, at) for one in parents)
    components = tuple(part.case for part in parts)
    case = replace(case, components=components, elsewhere=tuple(chain(*withdrawals)))
    if former:
        former.refuse_lost_news(case, policy.policy, at)
    case = history.complete(case, near)
    assessment = assess(replace(case, log=None), policy.policy, draft.time.claimed)
    if any(reason.code == UNAPPROVED.name for reason in assessment.reasons):
        text = "The policy also requires sign-offs. Add them with `attest endorse`."
        notes.append(SIGN_OFFS_TO_COME(text))
    # A sign-off and a log's entry name the passport's digest, so neither can exist yet.
    assessment = assessment.without((UNAPPROVED.name, NOT_CONSULTED.name, NOT_LOGGED.name))
    reasons = assessment.reasons
    if legacy.log or history.releases:
        notes.append(UNPUBLISHED(f"It is denied until it is in the log. {UNPUBLISHED.remedy}"))
    notes += _notes(hashed)
    # Until a verifier checks the timestamp against its own root, the time is still a claim.
    claimed = SigningTime(claimed=draft.time.claimed)
    shown = replace(case, passport=replace(case.passport, time=claimed))
    result = Signed(**describe(shown, assessment, notes), passport=str(target), reasons=reasons)
    if (gated and reasons) or (request.stage is not None and is_withdrawn(reasons)):
        raise WouldDeny(result)

    kept_in, kept_notes = keep_private(legacy.pieces, private, hashed.manifest)
    files[BUNDLE] = bundle = signer.sign(payload)
    limits.check_size("The signed statement", len(bundle), limits.BUNDLE_BYTES)
    aside, oms_file = place_aside(target), None
    if request.oms:
        signature = oms.sign(hashed, target, signer, aside if target.exists() else None)
        oms_file = _oms_path(model), signature
    set_aside = publish_passport(target, files, request.force, aside, oms_file, model, seen)
    return result.model_copy(
        update={
            **noted([*result.coded_notes(), *kept_notes, *_upload_notes(set_aside, model)]),
            "private": kept_in,
            "set_aside": set_aside and str(set_aside),
            "oms_signature": oms_file and str(oms_file[0]),
        }
    )


def _upload_notes(set_aside: Path | None, model: Path) -> Iterator[Reason]:
    if set_aside and (any(set_aside.glob(f"{ENDORSEMENTS}/*")) or inside(set_aside, model)):
        text = "If its old endorsements stay in an uploaded copy, that copy will not verify."
        text = f"The replaced passport was endorsed. {text} {UPLOAD_AGAIN}"
        if inside(set_aside, model):
            text += f" {set_aside.name} could not be moved out of the model: do not upload it."
        yield UPLOAD_ANEW(text)


def _upstream(described: ReleaseFile, request: SignRequest) -> str | None:
    """The source of a third party's model. Raises if the signer also speaks as its maker."""
    source = described.upstream if request.upstream is None else request.upstream
    if source is None:
        return None
    parse_source(source)
    as_maker = {
        "--no-reward-training": request.no_reward_training or not described.reward_trained,
        "--parent": request.parent,
        "--oms": request.oms,
    }
    if flag := next((flag for flag, value in as_maker.items() if value), None):
        raise InputError(
            f"--upstream takes a third party's model as it is, so {flag} cannot be used with it.",
            f"Leave out {flag}, also in attest.toml. If you made the model, leave out --upstream.",
        )
    return source


def _on_components(parts: Sequence[Part], trust: Trust) -> Iterator[Reason]:
    """Notes on the components' signers. Raises if the policy revokes a component."""
    for part in parts:
        with about(f"Component {part.entry.name}"):
            for passport in (one.passport for one in part.case.tree()):
                trust.check_not_revoked(passport.digest, passport.model_digest)
                if trust.is_revoked(passport.signer):
                    raise NotAuthentic(REVOKED(f"The policy revokes {passport.signer.label}."))
                if not passport.signer.roles:
                    text = f"Verifiers must also trust {passport.signer.label}, which signed"
                    yield OTHER_SIGNER(f"{text} {part.entry.name} or a part of it.")


def _dropping(request: SignRequest) -> Drop:
    drop = [os.fspath(name) for name in several(request.drop)]
    if drop and not (request.force and (request.reason or "").strip()):
        raise InputError("--drop needs --force and --reason.", "Pass both. The reason is signed.")
    if request.reason is not None and not drop:
        raise InputError("--reason goes with --drop.", "Leave out --reason.")
    return Drop(drop, request.reason or "")


def _oms_path(model: Path) -> Path:
    return (model if model.is_dir() else model.parent) / oms.SIGNATURE


def _check_places(model: Path, target: Path, request: SignRequest) -> None:
    if model.resolve().is_relative_to(target.resolve()):
        raise InputError(
            f"The passport folder {target} would hold the model itself.",
            "Give --out a folder of its own.",
        )
    replacing = check_target(target, request.force)
    if replacing and inside(target, model) and (foreign := first_foreign_name(target)):
        # The old passport is set aside inside the model, where this would be an unsigned file.
        raise InputError(
            f"{target / foreign} is no part of the passport that would be replaced.",
            "Move it out of that folder, and sign again.",
        )
    if request.oms and not request.force and _oms_path(model).exists():
        raise InputError(f"{_oms_path(model)} exists.", "Pass --force to replace it.")


def _release(described: ReleaseFile, request: SignRequest, model: Path) -> Release:
    names = declared(several(request.model_name), None).aliases
    return described.release().model_copy(
        update={
            "name": encodable(request.name or described.name or own_name(model)),
            "version": encodable(request.version) if request.version else described.version,
            "reward_trained": described.reward_trained and not request.no_reward_training,
            "aliases": tuple(dict.fromkeys((*described.aliases, *names))),
        }
    )


def _offers(
    described: ReleaseFile, release_path: Path | None, request: SignRequest
) -> Iterator[tuple[Path, Offer]]:
    flags = declared((), request.samples, by=several(request.by), dataset=request.dataset)
    reports = (
        offer.model_copy(
            update={"by": offer.by + flags.by, "dataset": offer.dataset or flags.dataset}
        )
        for offer in described.evidence
    )
    for offer in (*reports, *described.documents):
        yield beside(release_path, offer.path), offer
    for path in several(request.evidence):
        yield as_path(path, "--evidence"), flags


def _draft(
    hashed: HashedModel,
    legacy: Legacy,
    release: Release,
    attached: Sequence[bytes],
    carried: Carried,
    signer: BundleSigner,
) -> tuple[Passport, bytes, dict[str, bytes | Path]]:
    """The passport as it will verify, the statement to sign, and every file but the bundle."""
    manifest, states = hashed.manifest, hashed.hash_states
    pieces = legacy.pieces
    files = passport_files(pieces) | legacy.files
    files[SUMS] = sums = manifest.sums()
    limits.check_size(SUMS, len(sums), limits.LISTING_BYTES)

    def attach(data: bytes) -> str:
        digest = sha256(data)
        files[f"attachments/{digest}"] = data
        return digest

    for data in (*attached, *carried.packed.values()):
        attach(data)
    table = hashed.table()
    predicate = PassportPredicate(
        release=release,
        signed_at=now(),
        tool=TOOL,
        shape=manifest.shape,
        exclusions=manifest.exclusions,
        evidence=tuple(piece.evidence.entry for piece in pieces),
        attachments=Attachments(
            files=attach(canonical(table)),
            hash_states=attach(canonical(states)) if states else None,
        ),
        parent=legacy.lineage[0].passport if legacy.lineage else None,
        lineage=legacy.lineage,
        ancestors=legacy.ancestors,
        components=manifest.components,
        carried=tuple(later.carried for later in legacy.endorsements if later.carried),
        dropped=legacy.dropped,
        log=legacy.log,
        baseline=carried.baseline,
        earlier=carried.earlier,
    )
    model_digest = sha256(sums)
    payload = write_statement(PASSPORT_TYPE, SUMS, model_digest, predicate)
    signed_at = predicate.signed_at
    draft = Passport(
        digest=sha256(payload),
        model_digest=model_digest,
        predicate=predicate,
        signer=signer.signer,
        time=SigningTime(claimed=signed_at, proven=signed_at if signer.proves_time else None),
        manifest=manifest,
        evidence=tuple(piece.signed for piece in pieces),
        hidden=table.hidden,
        releases=carried.packed,
        endorsements=legacy.endorsements,
    )
    return draft, payload, files


def _notes(hashed: HashedModel) -> Iterator[Reason]:
    listing = hashed.listing
    passport = listing.source.place_of(hashed.passport) if hashed.passport else None
    if left_out := [name for name in listing.left_out if name != passport]:
        yield LEFT_OUT(f"Left out by default: {some(left_out)}.")
    if litter := [name for name in listing.files if litter_of(name) or "__pycache__/" in name]:
        text = f"These look like litter, and are signed as part of the model: {some(litter)}."
        yield LITTER(f"{text} Remove them and sign again.")
    used = {pattern for patterns in listing.excluded.values() for pattern in patterns}
    if unused := [pattern for pattern in hashed.manifest.exclusions if pattern not in used]:
        yield EXCLUSION_UNUSED(
            f"These exclusions match nothing now, and are signed all the same: {some(unused)}.",
        )
