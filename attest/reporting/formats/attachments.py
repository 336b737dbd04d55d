"""What a PDF carries: the passport, its originals by name, and copies of the policy and keys."""

import mimetypes
import re
import unicodedata
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from zipfile import ZIP_DEFLATED

from attest.authentic import public_keys, trusted
from attest.authentic.public_keys import PublicKey
from attest.core.common import limits
from attest.core.common.text import shorten
from attest.core.decision.results import Item
from attest.passports.audit import Audit, original_name
from attest.passports.packing import zipped
from attest.reporting.law.support import by_reference
from attest.sources.archive import ATTACHMENT_NAME, INPUTS_NAME, ORIGINAL, ORIGINAL_AT, POLICY_NAME

# Originals stay in the archive too, so that it is a whole passport, until that costs this much.
_TWICE_BYTES = 256 * 1024
# An attachment is held in memory. Originals past this total lie in the archive alone.
_NAMED_BYTES = 128 * limits.MIB
_TYPES = mimetypes.MimeTypes()  # Python's own list, without the machine's.
_UNTRUSTED = "For reference: it proves nothing by being here."


class Attached(NamedTuple):
    """A file to attach to the PDF. `relationship` is its AFRelationship in PDF/A-3."""

    name: str
    description: str
    data: bytes
    relationship: str = "Supplement"

    @property
    def media_type(self) -> str:
        """The type that its name suggests, the same on every machine."""
        kind, packed = _TYPES.guess_type(self.name)
        return kind if kind and not packed else "application/octet-stream"


def attachments(
    audited: Audit, keys: Mapping[str, PublicKey], evidence: Sequence[Item], inputs: bytes
) -> list[Attached]:
    """The files to attach, sorted by name as PDF requires.

    `keys` are those that were trusted by argument, by their fingerprints. `evidence` is as the
    report shows it, and an original is attached only if that does not call it withheld. `inputs`
    is the archive of what else the decision used.
    """
    shown = {original_name(item) for item in evidence if not item.withheld}
    digests = {
        path: digest
        for path, digest in audited.parts.items()
        if path in shown or not ORIGINAL.fullmatch(path)
    }
    files = list(_references(audited, keys))
    about = f"Any baseline, parents and log that the decision used. {_UNTRUSTED}"
    files.append(Attached(INPUTS_NAME, about, inputs))
    stored_twice = 0
    for path, original in _originals(audited, dict(digests)):
        files.append(original)
        stored_twice += len(zlib.compress(original.data)) if stored_twice <= _TWICE_BYTES else 0
        if stored_twice > _TWICE_BYTES:
            del digests[path]
    about = "The signed passport that this report was made from"
    fix = "Leave the originals out with --withhold-originals."
    packed = zipped(digests, audited.size, audited.copy, compression=ZIP_DEFLATED, remedy=fix)
    files.append(Attached(ATTACHMENT_NAME, about, packed, "Source"))
    return sorted(files)


def _key_name(fingerprint: str) -> str:
    """The name under which a public key is attached."""
    return f"reference-key-{fingerprint[:16]}.pub"


def _originals(audited: Audit, digests: Mapping[str, str]) -> Iterator[tuple[str, Attached]]:
    """The originals to attach by name, smallest first, each with its path in the passport."""
    names: dict[str, str] = {}
    for ref, item in by_reference(audited.result.evidence).items():
        if (path := original_name(item)) in digests:
            names.setdefault(path, f"{ref}-{_safe_name(item.file)}")
    size, total = audited.size, 0
    for path in sorted(names, key=size):
        if (total := total + size(path)) > _NAMED_BYTES:
            return
        yield (
            path,
            Attached(names[path], ORIGINAL_AT + path, audited.read(path, _NAMED_BYTES), "Data"),
        )


def _safe_name(name: str) -> str:
    """The end of a signer's file name, in characters that every system and shell takes as text."""
    unaccented = "".join(
        c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c)
    )
    return re.sub(r"[^A-Za-z0-9._-]+", "_", unaccented)[-80:].rstrip(".")


def _references(audited: Audit, keys: Mapping[str, PublicKey]) -> Iterator[Attached]:
    """Copies of the policy and the public keys that the report relied on."""
    policy = audited.policy
    by_argument = "A key that was trusted with --key."
    known = {fingerprint: (key, by_argument) for fingerprint, key in keys.items()}
    if policy.path is not None:
        about = f"The policy that decided this report. {_UNTRUSTED}"
        yield Attached(POLICY_NAME, about, policy.text)
    for signer, key in trusted.credentials(policy.signers):
        if isinstance(key, PublicKey):
            whose = f"The key of {shorten(signer.name, 120)} ({', '.join(signer.roles)})."
            known[public_keys.fingerprint(key)] = key, whose
    for fingerprint, (key, whose) in known.items():
        yield Attached(_key_name(fingerprint), f"{whose} {_UNTRUSTED}", public_keys.public_pem(key))
