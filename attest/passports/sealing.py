"""What a verifier may conclude about the pages of a PDF that carries a passport."""

from attest.authentic import public_keys
from attest.authentic.bundle import Bundle
from attest.authentic.seal import BROKEN, FIELD, Seal, read_seal
from attest.authentic.trusted import Trust, TrustOptions
from attest.core.common.codes import Code, Note, encodable
from attest.core.common.errors import NotAuthentic
from attest.core.common.text import plural, some, utc
from attest.core.formats.identity import Signer
from attest.passports.stamps import stamped_pages
from attest.passports.store import Store

NOT_SEALED = Code(
    "seal-missing",
    "invalid",
    "The verifier demands a PDF that is sealed by a certain key, and this is not one.",
    "Get the sealed PDF from the holder of that key, or leave out --sealed-by.",
)
ATTACHMENT_ONLY = Note(
    "attachment-only",
    "This checks the passport attached to the PDF, not its printed pages. The PDF is not sealed: "
    "if it should be, the seal was taken off.",
)
# Whoever may only supply evidence, waive or plan does not speak for a whole report.
_MAY_SEAL = {"release", "approver"}


def check_pages(store: Store, trust: Trust, options: TrustOptions) -> list[Note]:
    """Raises if a seal is broken, or if one that the verifier demands is not there."""
    demanded = [public_keys.parse_public_key(*public_keys.read_pem(k)) for k in options.sealed_by]
    pdf, seal = store.pdf, None
    if pdf and pdf.mentions_field(FIELD):
        seal = read_seal(pdf.data, store.label)
    if pdf is None or seal is None:
        if demanded:
            raise NotAuthentic(NOT_SEALED(f"{store.label} is not a sealed PDF."))
        return [ATTACHMENT_ONLY]

    pages = _drawn_on(seal, pdf.data, store.label)
    signer = trust.weigh(Signer(key=public_keys.fingerprint(seal.key)))
    revoked = (
        trust.is_revoked(signer) or public_keys.der_digest(seal.key).hex() in trust.revoked_keys
    )
    trusted = seal.key in demanded if demanded else _MAY_SEAL.intersection(signer.roles)
    if revoked or not trusted:
        why = "is revoked" if revoked else "you have not trusted to seal"
        text = f"{store.label} is sealed by key {signer.key}, which {why}."
        if demanded:
            raise NotAuthentic(NOT_SEALED(text))
        text += " Anyone can edit a report and seal it again, so its pages are NOT vouched for."
        return [Note("seal-untrusted", encodable(text))]
    text = f"The pages and attachments are as sealed by {signer.label}, whom you trust"
    if pages:
        text += f", EXCEPT for what was drawn later in blank space on page {some(pages)}"
    notes = [Note("seal-trusted", f"{text}.{_time(seal, options, store.label)}")]
    if seal.later_signatures:
        others = plural(seal.later_signatures, "other signature")
        notes.append(Note("seal-countersigned", f"It has {others}, not checked here."))
    return notes


def _drawn_on(seal: Seal, pdf: bytes, label: str) -> list[str]:
    if seal.length == len(pdf):
        return []
    try:
        return [str(number) for number in stamped_pages(pdf, seal.length)]
    except Exception as error:  # pypdf raises all sorts on a damaged file.
        fix = (
            "Have reviewers sign invisibly, or in the blank rows under Review of this report. "
            f"The PDF as it was sealed is the first {seal.length} bytes of this one."
        )
        raise NotAuthentic(
            BROKEN(f"The seal of {label} does not hold: {error}.", "", fix)
        ) from None


def _time(seal: Seal, options: TrustOptions, label: str) -> str:
    if not seal.timestamps:
        return ""
    if not options.tsa_roots:
        return " The seal has a timestamp. Pass --tsa-root to check it."
    from attest.authentic import timestamps

    stamped = Bundle(
        f"the seal of {label}", "", b"", "", seal.signature, None, None, seal.timestamps
    )
    proven = timestamps.verify(stamped, timestamps.load_roots(options.tsa_roots))
    return f" It was sealed by {utc(proven)} (proven)."
