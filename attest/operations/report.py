"""Verify, then write the report: whole, or not at all."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import starmap
from typing import TYPE_CHECKING

from attest.authentic.public_keys import KeySource, fingerprint, parse_public_key
from attest.authentic.workers import Progress
from attest.core.common.base import Frozen, sha256
from attest.core.common.codes import CODES, Reason, encodable
from attest.core.common.errors import InputError
from attest.core.decision.results import Verification, noted
from attest.disk.paths import StrPath, as_path
from attest.disk.writing import write_whole
from attest.operations import destination
from attest.operations.destination import Format
from attest.operations.verify import VerifyRequest, audit
from attest.passports.audit import Audit
from attest.reporting.content import compose
from attest.reporting.formats import cyclonedx, pdf
from attest.reporting.formats.attachments import attachments
from attest.reporting.formats.templating import Templates
from attest.reporting.law.findings import Findings
from attest.reporting.notices import Notice
from attest.reporting.page import Given, commands, page_context
from attest.signing.choosing import Key, open_key
from attest.signing.key_file import Password
from attest.sources.urls import is_url

if TYPE_CHECKING:
    from attest.signing.seal import Sealer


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
    parent: StrPath | None = None,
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
) -> Reported:
    """Write the audit report to `out`, in the format that its name ends in.

    Raises `NotAuthentic` if the model or its passport is broken, and `InputError` if it could
    not run. A denial raises nothing: it is on page one. `seal` is a private key that seals a PDF,
    and `password` opens it.
    """
    request = VerifyRequest.of(locals())
    sealer = open_sealer(out, seal, seal_cert, tsa, password)
    return write_report(request, out, templates, withhold_originals, sealer=sealer)


def open_sealer(
    out: StrPath, key: Key | None, certificate: StrPath | None, tsa: str | None, password: Password
) -> "Sealer | None":
    """What will seal the PDF, or None if no key is given."""
    if key is None:
        if certificate is not None or tsa is not None:
            raise InputError("--seal-cert and --tsa go with --seal.", "Pass --seal KEY too.")
        return None
    if destination.format_of(as_path(out, "--out")) != "pdf":
        raise InputError("Only a PDF can be sealed.", "End --out in .pdf, or leave out --seal.")
    with warnings.catch_warnings(action="ignore"):  # Importing pyHanko warns about DSA.
        from attest.signing.seal import Sealer

    return Sealer(open_key(key, password), certificate, tsa)


def write_report(
    request: VerifyRequest,
    out: StrPath,
    templates: StrPath | None = None,
    withhold_originals: bool = False,
    progress: Progress | None = None,
    sealer: "Sealer | None" = None,
) -> Reported:
    """Write a report as `report` does, and report the progress of hashing."""
    # Everything that can be refused quickly is, before the weights are read.
    path = as_path(out, "--out")
    form = destination.format_of(path)
    destination.check_before(path, _on_disk(request))
    look = Templates(None if templates is None else as_path(templates, "--templates"))
    if form == "pdf":
        pdf.load_engine()

    audited = audit(request, progress)
    destination.check_after(path, _on_disk(request), audited)
    source = audited.result.source
    audited, notes = _wherever_read(audited)
    withhold = withhold_originals and form == "pdf"
    content = compose(audited, withhold)
    trust = request.trust
    keys = {fingerprint(key): key for key in starmap(parse_public_key, trust.key_texts)}
    given = Given(
        keys=list(keys),
        identities=list(zip(trust.identities, trust.issuers, strict=True)),
        policy=request.policy is not None,
        trusted_root=trust.trusted_root is not None,
        tsa_root=bool(trust.tsa_roots),
        allow_missing=request.allow_missing,
        templates=templates is not None,
    )

    def context() -> dict[str, object]:
        checking = commands(content.verification, given, form)
        return {**page_context(content, audited, form), "checking": checking}

    if form == "json":
        data = _json(content.model_dump(mode="json", by_alias=True))
    elif form == "cyclonedx":
        data = _json(cyclonedx.export(content, audited.judged, audited.passport.manifest))
    elif form == "markdown":
        data = destination.marked(look.markdown(context()), form)
    elif form == "html":
        data = destination.marked(look.html(context()), form)
    else:
        data, of_fonts = pdf.render(look, context(), attachments(audited, keys, withhold), content)
        notes += of_fonts
        if sealer:
            data = sealer.seal(data)
            notes.append(sealer.note)
    write_whole(path, data)
    return Reported(
        path=encodable(str(path)),
        format=form,
        sha256=sha256(data),
        report_id=content.report_id,
        verification=content.verification.model_copy(update={"source": source}),
        ai_act=content.ai_act,
        notices=content.notices,
        notes=tuple(notes),
    )


def _wherever_read(audited: Audit) -> tuple[Audit, list[str]]:
    """Take out what depends on where the release was read, so that it always gets one report.

    The notes that this takes out are returned too.
    """
    result = audited.result
    # A note on another passport keeps its place, since the reader has to find that passport.
    notes = [
        note if CODES[note.code].in_report == "adverse" else note.without_place()
        for note in audited.notes
    ]
    apart = [note for note in notes if CODES[note.code].about_copy]
    update = {
        "source": None,
        "reasons": tuple(map(Reason.without_place, result.reasons)),
        "waived": tuple(map(Reason.without_place, result.waived)),
        **noted([note for note in notes if note not in apart]),
    }
    return replace(audited, result=result.model_copy(update=update)), [
        note.message for note in apart
    ]


def _on_disk(request: VerifyRequest) -> VerifyRequest:
    """Without the URLs, which no report can land in."""
    places = ("model", "passport", "parent")
    return replace(request, **{one: None for one in places if is_url(getattr(request, one))})  # type: ignore[arg-type]


def _json(document: object) -> bytes:
    return (json.dumps(document, indent=2, allow_nan=False) + "\n").encode()
