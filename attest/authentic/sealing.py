"""What a verifier may conclude about the pages of a PDF that carries a passport."""

from datetime import UTC, datetime

from attest.authentic import public_keys
from attest.authentic.bundle import Bundle
from attest.authentic.trusted import Trust
from attest.core.common.codes import Code, Reason
from attest.core.common.errors import NotAuthentic
from attest.core.common.optional import needs
from attest.core.common.text import plural, some, utc
from attest.core.formats.identity import Signer
from attest.sources.archive import Archive
from attest.sources.source import Source

# The name of the form field that holds a seal.
FIELD = "AttestSeal"

NOT_SEALED = Code(
    "seal-missing",
    "invalid",
    "The verifier demands a PDF that is sealed by a certain key, and this is not one.",
    "Get the sealed PDF from the holder of that key, or leave out --sealed-by.",
)
ATTACHMENT_ONLY = Code(
    "attachment-only",
    "note",
    "This checks the passport attached to the PDF, not its printed pages. The PDF is not sealed: "
    "if it should be, the seal was taken off.",
    in_report="restated",
)
# Whoever may only supply evidence, waive or plan does not speak for a whole report.
_MAY_SEAL = {"release", "approver"}

SEAL_UNTRUSTED = Code(
    "seal-untrusted",
    "note",
    "The PDF's seal holds, but you do not trust its key, so it vouches for nothing.",
    about_copy=True,
)
SEAL_TRUSTED = Code(
    "seal-trusted",
    "note",
    "The PDF's pages and attachments are as sealed by a key that you trust.",
    about_copy=True,
)
SEAL_COUNTERSIGNED = Code(
    "seal-countersigned",
    "note",
    "Signatures were added to a sealed PDF, and were not checked.",
    about_copy=True,
)


def check_pages(source: Source, trust: Trust) -> list[Reason]:
    """Notes on the pages of a PDF. Raises if a seal is broken, or a demanded one is absent."""
    keys = trust.options.sealed_by
    demanded = [public_keys.parse_public_key(*public_keys.read_pem(key)) for key in keys]
    pdf, seal = source.pdf if isinstance(source, Archive) else None, None
    if pdf and pdf.mentions_field(FIELD):
        with needs("Checking a PDF's seal", "pdf"):
            from attest.authentic.seal import read_seal
        seal = read_seal(pdf.data, source.label, FIELD)
    if seal is None:
        if demanded:
            raise NotAuthentic(NOT_SEALED(f"{source.label} is not a sealed PDF."))
        return [ATTACHMENT_ONLY()] if pdf else []

    signer = trust.weigh(Signer(key=public_keys.fingerprint(seal.key)))
    revoked = (
        trust.is_revoked(signer) or public_keys.der_digest(seal.key).hex() in trust.revoked_keys
    )
    trusted = seal.key in demanded if demanded else _MAY_SEAL.intersection(signer.roles)
    label = f"the seal of {source.label}"
    stamped = Bundle(label, "", b"", "", seal.signature, None, None, seal.timestamps)
    retired = signer.retired and (trust.proven_time(stamped) or datetime.now(UTC)) >= signer.retired
    if revoked or retired or not trusted:
        why = "is retired" if retired else "you have not trusted to seal"
        why = "is revoked" if revoked else why
        text = f"{source.label} is sealed by key {signer.key}, which {why}."
        if demanded:
            raise NotAuthentic(NOT_SEALED(text))
        text += " Anyone can edit a report and seal it again, so its pages are NOT vouched for."
        return [SEAL_UNTRUSTED(text)]
    text = f"The pages and attachments are as sealed by {signer.label}, whom you trust"
    if pages := seal.stamped_pages:
        text += f", EXCEPT for what was drawn later in blank space on page {some(pages)}"
    text += "."
    if proven := trust.proven_time(stamped):
        text += f" It was sealed by {utc(proven)} (proven)."
    elif seal.timestamps:
        text += " The seal has a timestamp. Pass --tsa-root to check it."
    notes = [SEAL_TRUSTED(text)]
    if seal.later_signatures:
        others = plural(seal.later_signatures, "other signature")
        notes.append(SEAL_COUNTERSIGNED(f"It has {others}, not checked here."))
    return notes
