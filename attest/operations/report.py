"""Verify, then write the report: whole or not at all, and never into the model or its passport."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import starmap
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NoReturn, cast

from attest.authentic.public_keys import KeySource, fingerprint, parse_public_key
from attest.authentic.workers import Progress
from attest.core.common.base import Frozen, sha256
from attest.core.common.codes import CODES, Reason, encodable
from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.core.decision.case import Case, LogView
from attest.core.decision.results import Item, Verification, noted
from attest.core.formats.exclusions import PASSPORT_FOLDER, SIDE_FOLDER_PREFIX, Exclusions
from attest.core.formats.identity import Signer
from attest.core.formats.manifest import Manifest
from attest.disk.passport_layout import BUNDLE
from attest.disk.paths import StrPath, as_path, inside, os_errors, several
from attest.operations.recording import record
from attest.operations.verify import Components, VerifyRequest, verified
from attest.passports.audit import Audit
from attest.passports.locating import locate
from attest.passports.opening import read_exactly
from attest.passports.private import default_folders
from attest.reporting.checking import Given, commands
from attest.reporting.content import AuditReport, compose
from attest.reporting.formats import pdf
from attest.reporting.formats.attachments import attachments
from attest.reporting.formats.table import (
    WITH_SAMPLES,
    Format,
    Material,
    check_is_earlier_report,
    format_of,
    render,
    save,
)
from attest.reporting.formats.templating import Templates
from attest.reporting.law.findings import Findings
from attest.reporting.law.support import by_reference
from attest.reporting.notices import Notice
from attest.reporting.page import page_context
from attest.signing.choosing import Key, open_key
from attest.signing.key_file import Password
from attest.sources.urls import is_url

if TYPE_CHECKING:
    from attest.signing.seal import Sealer

_WITH_LOG = (
    "The PDF holds every entry of the log, which names your other releases and deployments, and "
    "the records of the logged releases that the decision read."
)
_WITHOUT_LOG = "The log is too large to attach, so whoever checks the PDF needs a copy of it."


class Reported(Frozen):
    """The result of `report`. A denied model gets its report too: see `verification.decision`."""

    path: str
    format: Format
    sha256: str
    report_id: str
    verification: Verification
    ai_act: Findings
    notices: tuple[Notice, ...] = ()
    notes: tuple[str, ...] = ()


def report(
    model: StrPath | None = None,
    *,
    out: StrPath,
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
    parent: StrPath | Sequence[StrPath] | None = None,
    jobs: int | None = None,
    templates: StrPath | None = None,
    withhold_originals: bool = False,
    baseline: StrPath | None = None,
    allow_missing: bool = False,
    expect_digest: str | None = None,
    parent_model: StrPath | None = None,
    seal: Key | None = None,
    seal_cert: StrPath | None = None,
    tsa: str | None = None,
    password: Password = None,
    originals: StrPath | None = None,
    publish_originals: bool = False,
    log: StrPath | None = None,
    log_key: KeySource | None = None,
    component: Components = (),
    as_reported: bool = False,
    confirm: str | Sequence[str] = (),
) -> Reported:
    """Write the audit report to `out`, in the format that its name ends in.

    Raises `NotAuthentic` if the model or its passport is broken, and `InputError` if it could
    not run. A denial raises nothing: it is on page one. `seal` is a private key that seals a PDF,
    and `password` opens it. Private originals are looked for in `originals`, or else where `sign`
    keeps them, and are attached to a PDF only with `publish_originals`.
    """
    request = VerifyRequest.of(locals())
    sealer = open_sealer(out, key=seal, certificate=seal_cert, tsa=tsa, password=password)
    return write_report(
        request,
        out,
        templates=templates,
        withhold_originals=withhold_originals,
        originals=originals,
        publish_originals=publish_originals,
        sealer=sealer,
    )


def open_sealer(
    out: StrPath,
    *,
    key: Key | None,
    certificate: StrPath | None,
    tsa: str | None,
    password: Password,
) -> "Sealer | None":
    """What will seal the PDF, or None if no key is given."""
    if key is None:
        if certificate is not None or tsa is not None:
            raise InputError("--seal-cert and --tsa go with --seal.", "Pass --seal KEY too.")
        return None
    if format_of(as_path(out, "--out")) != "pdf":
        raise InputError("Only a PDF can be sealed.", "End --out in .pdf, or leave out --seal.")
    from attest.signing.seal import Sealer

    return Sealer(open_key(key, password), certificate, tsa)


def write_report(
    request: VerifyRequest,
    out: StrPath,
    *,
    templates: StrPath | None = None,
    withhold_originals: bool = False,
    originals: StrPath | None = None,
    publish_originals: bool = False,
    progress: Progress | None = None,
    sealer: "Sealer | None" = None,
) -> Reported:
    """Write a report as `report` does, and report the progress of hashing."""
    # Make every quick check first, so that a mistake is refused before the weights are read.
    path = as_path(out, "--out")
    form = format_of(path)
    _check_place(path, _on_disk(request))
    check_is_earlier_report(path)
    folders = _private_folders(originals, _on_disk(request))
    if publish_originals and (withhold_originals or form != "pdf"):
        raise InputError(
            "--publish-originals attaches private originals to a PDF.",
            "End --out in .pdf, and leave out --withhold-originals.",
        )
    pages = Templates(None if templates is None else as_path(templates, "--templates"))
    if form == "pdf":
        pdf.load_engine()

    verifier, audited = verified(request, progress)
    _check_place_against_files(path, _on_disk(request), audited)
    if isinstance(audited.case.baseline, Case):  # Only then are the readers of items loaded.
        from attest.operations.pairing import for_report  # noqa: PLC0415

        recorded = verifier.replay.inputs.paired if verifier.replay else {}
        audited = for_report(audited, request.baseline, folders, recorded)
    source = audited.result.source
    audited, notes = _wherever_read(audited.with_originals(folders))
    notes += _private_notes(audited, folders, publish_originals)
    sealed_by = verifier.trust.weigh(Signer(key=sealer.fingerprint)) if sealer else None
    content = compose(audited, withhold_originals and form == "pdf", publish_originals, sealed_by)
    if form in WITH_SAMPLES and not withhold_originals:
        content = _with_samples(content, audited)
    trust = verifier.trust.options
    inputs, lacks_log = record(verifier, audited) if form == "pdf" else (b"", False)
    if form == "pdf" and isinstance(audited.result.log, LogView):
        notes.append(_WITHOUT_LOG if lacks_log else _WITH_LOG)
    keys = {fingerprint(key): key for key in starmap(parse_public_key, trust.key_texts)}
    given = Given(
        keys=list(keys),
        identities=list(zip(trust.identities, trust.issuers, strict=True)),
        policy=audited.policy.path is not None,
        trusted_root=trust.trusted_root is not None,
        tsa_root=bool(trust.tsa_roots),
        allow_missing=request.allow_missing,
        baseline=verifier.is_first or verifier.baseline_source is not None,
        templates=templates is not None,
        components=sorted(request.components),
        heard=verifier.heard(),
        lacks_log=lacks_log,
    )

    def context() -> dict[str, object]:
        checking = commands(content.verification, given, form)
        return {**page_context(content, audited, form), "checking": checking}

    attached = partial(attachments, audited, keys, content.verification.evidence, inputs)
    data, format_notes = render(form, Material(content, audited, pages, context, attached))
    notes += format_notes
    if sealer:
        data = sealer.seal(data)
        notes.append(sealer.note)
    save(path, data)
    return Reported(
        path=encodable(str(path)),
        format=form,
        sha256=sha256(data),
        report_id=content.report_id,
        verification=content.verification.model_copy(
            update={"source": source, "as_reported": request.as_reported}
        ),
        ai_act=content.ai_act,
        notices=content.notices,
        notes=tuple(notes),
    )


def _with_samples(content: AuditReport, audited: Audit) -> AuditReport:
    """The report, with samples of each evaluation whose original it does not hold back."""
    shown = {
        ref: item
        for ref, item in by_reference(content.verification.evidence).items()
        if item.kind == "evaluation" and not item.withheld
    }
    drawn = {}
    if itemised := {item.sha256 for item in shown.values() if _has_items(item)}:
        from attest.operations.drawn_samples import drawn_samples  # It loads every item reader.

        drawn = drawn_samples(audited, lambda item: item.sha256 in itemised)
    samples = {ref: drawn.get(item.sha256, ()) for ref, item in shown.items()}
    return content.model_copy(update={"samples": samples})


def _has_items(item: Item) -> bool:
    """Whether attest read single items in an evaluation's original, and not only a summary."""
    scores = cast(list[dict[str, object]], item.facts.get("scores", []))
    return item.basis != "stated" or any(score.get("recomputed") for score in scores)


def _private_folders(given: StrPath | None, request: VerifyRequest) -> list[Path]:
    """Where to look for private originals."""
    if given is None:
        model, passport = request.model, request.passport
        return default_folders(
            None if model is None else as_path(model, "the model"),
            None if passport is None else as_path(passport, "the passport"),
        )
    if not (folder := as_path(given, "--originals")).is_dir():
        raise InputError(
            f"--originals {folder} is not a folder.", "Name the folder that `attest sign` printed."
        )
    return [folder]


def _private_notes(audited: Audit, folders: Sequence[Path], publish: bool) -> Iterator[str]:
    """What became of the private originals. Raises if one that is to be attached is absent."""
    private = [item for item in audited.result.evidence if item.private]
    if found := [item.file for item in private if audited.has_original(item)]:
        use = "The PDF holds them." if publish else "Only --publish-originals puts them in a PDF."
        yield f"These private originals were found, and are as signed: {some(found)}. {use}"
    if absent := [item.file for item in private if not audited.has_original(item)]:
        places = encodable(" or ".join(map(str, folders)))
        cause = f"These private originals are not in {places}: {some(absent)}."
        if publish:
            raise InputError(cause, "Gather them in one folder, and name it with --originals.")
        yield f"{cause} They were judged from their signed records."


def _wherever_read(audited: Audit) -> tuple[Audit, list[str]]:
    """Take out what depends on where the release was read, so that it always gets one report.

    The notes that this takes out are returned too.
    """
    result = audited.result
    notes = [note.without_place() for note in audited.notes]
    apart = [note for note in notes if CODES[note.code].about_copy]
    update = {
        "source": None,
        "as_reported": False,
        "reasons": tuple(map(Reason.without_place, result.reasons)),
        "waived": tuple(map(Reason.without_place, result.waived)),
        **noted([note for note in notes if note not in apart]),
    }
    return replace(audited, result=result.model_copy(update=update)), [
        note.message for note in apart
    ]


def _on_disk(request: VerifyRequest) -> VerifyRequest:
    """The request without its URLs, since a report can only be written to this disk."""
    places = ("model", "passport")
    return replace(request, **{name: None for name in places if is_url(getattr(request, name))})  # type: ignore[arg-type]


def _check_place(out: Path, request: VerifyRequest) -> None:
    """Refuse an `out` that would change an input. Reads no weights."""
    with os_errors("write", out):
        if request.model is None and request.passport is None:
            return
        passport = locate(request.model, request.passport)
        if inside(out, passport.parent if passport.name == BUNDLE else passport) is not None:
            _refuse(out, "the passport")
        others = (*several(request.parent), *request.components.values())
        for given in (request.policy, request.trusted_root, *others):
            if given and not is_url(given) and inside(out, as_path(given, "an option")) is not None:
                _refuse(out, os.fspath(given))
        if request.model is not None:
            name = inside(out, as_path(request.model, "the model"))
            if name == "." or (
                name and not _is_left_out(name, read_exactly(passport).passport.manifest)
            ):
                _refuse(out, "the model")


def _check_place_against_files(out: Path, request: VerifyRequest, audited: Audit) -> None:
    """Refuse an `out` that only the list of signed files shows to be in the model.

    The model may have links that lead out of its folder, or may not have been named at all.
    """
    manifest = audited.passport.manifest
    with os_errors("write", out):
        for root in _model_folders(request, audited):
            for folder in {PurePosixPath(name).parent for name in manifest.listed} | {Path()}:
                name = inside(out, root / folder)
                if name and not _is_left_out((folder / name).as_posix(), manifest):
                    _refuse(out, "the model")
            if out.exists() and any(_is_same_file(out, root / name) for name in manifest.listed):
                _refuse(out, "the model")


def _model_folders(request: VerifyRequest, audited: Audit) -> Iterator[Path]:
    """The model's folder on this disk, whether it was named or only holds the named passport."""
    manifest = audited.passport.manifest
    passport = audited.source.path and audited.source.path.absolute()
    if manifest.shape == "file":
        return
    if request.model is not None:
        yield Path(request.model)
    elif (
        passport
        and passport.name == PASSPORT_FOLDER
        and all((passport.parent / name).exists() for name in manifest.listed)
    ):
        yield passport.parent


def _is_same_file(path: Path, other: Path) -> bool:
    return other.exists() and path.samefile(other)


def _is_left_out(name: str, manifest: Manifest) -> bool:
    if name.startswith((f"{PASSPORT_FOLDER}/", SIDE_FOLDER_PREFIX)):
        return False
    return not manifest.is_inside_component(name) and Exclusions(manifest.exclusions).leaves_out(
        name
    )


def _refuse(out: Path, what: str) -> NoReturn:
    raise InputError(
        f"Writing {out} would change {what}, and the next verification would fail.",
        "Give --out a place outside the model and its passport.",
    )
