"""Reading a receipt of `verify`. Who signed it is only a claim here."""

from pathlib import Path
from typing import Literal

from attest.authentic.trusted import unchecked
from attest.core.common import limits
from attest.core.common.base import Digest, Frozen, Text, Time, added
from attest.core.common.errors import AttestError, InputError
from attest.core.common.parsing import parse_json
from attest.core.common.validation import validate
from attest.core.formats.identity import Signer
from attest.disk.reading import read_bytes

SUMMARY_TYPE = "https://slsa.dev/verification_summary/v1"
DETAILS = "urn:attest:verification:v1"


class ShownReceipt(Frozen):
    """What `show` gives for a receipt."""

    verified: Literal[False] = False
    signer: Signer
    result: Literal["PASSED", "FAILED"]
    decision: Literal["allowed", "denied"]
    stage: str
    deployment: Text | None
    issued: Time
    name: str | None
    version: str | None
    model_digest: Digest
    passport_digest: Digest
    policy_digest: Digest
    reasons: tuple[str, ...]
    # The hosted models, whose weights could not be checked.
    hosted: tuple[str, ...] = added(())


def receipt_at(path: Path) -> tuple[bytes, ShownReceipt] | None:
    """A receipt's bytes and what it says, or None if the path holds something else."""
    try:
        data = read_bytes(path, limits.BUNDLE_BYTES)
        signature = unchecked(data, path.name)
        statement = parse_json(signature.payload.decode(), path.name)
    except (AttestError, UnicodeDecodeError):
        return None
    if not isinstance(statement, dict) or statement.get("predicateType") != SUMMARY_TYPE:
        return None
    try:
        summary = statement["predicate"]
        details = summary[DETAILS]
        said = {
            **{name: details[name] for name in ("decision", "stage", "name", "version", "reasons")},
            "signer": signature.signer.model_dump(),
            "result": summary["verificationResult"],
            "deployment": details.get("deployment"),
            "hosted": details.get("hosted", []),
            "issued": details["issuedAt"],
            "model_digest": statement["subject"][0]["digest"]["sha256"],
            "passport_digest": details["passportDigest"],
            "policy_digest": summary["policy"]["digest"]["sha256"],
        }
    except (LookupError, TypeError):
        fix = "Name a file that `attest verify --receipt` wrote."
        raise InputError(f"{path} is another tool's verification summary.", fix) from None
    return data, validate(ShownReceipt, said, str(path))
