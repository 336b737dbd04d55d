"""`verify` as a program calls it: a decision, with a receipt if one is asked for."""

from collections.abc import Sequence
from datetime import datetime

from attest.authentic.public_keys import KeySource
from attest.authentic.workers import Progress
from attest.core.common.errors import Denied
from attest.core.decision.results import Verification
from attest.disk.paths import StrPath
from attest.operations.receipt import Receipt
from attest.operations.verify import Components, VerifyRequest, audit
from attest.signing.choosing import Key
from attest.signing.key_file import Password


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
    parent: StrPath | Sequence[StrPath] | None = None,
    jobs: int | None = None,
    baseline: StrPath | None = None,
    allow_missing: bool = False,
    expect_digest: str | None = None,
    parent_model: StrPath | None = None,
    sealed_by: KeySource | Sequence[KeySource] | None = None,
    log: StrPath | None = None,
    log_key: KeySource | None = None,
    component: Components = (),
    receipt: StrPath | None = None,
    receipt_key: Key | None = None,
    deployment: str | None = None,
    password: Password = None,
    as_reported: bool = False,
    confirm: str | Sequence[str] = (),
) -> Verification:
    """Return only if the model is authentic and allowed at `stage`.

    Raises `NotAuthentic` or `Denied` otherwise, and `InputError` if it could not run. A `receipt`
    is written for a denial too, and `password` opens its key. `as_reported` repeats the decision
    of the PDF that `passport` names, and `confirm` vouches for its other keys by their SHA-256.
    """
    request = VerifyRequest.of(locals())
    result = decide(request, Receipt.prepare(request, receipt, receipt_key, deployment, password))
    if result.decision != "allowed":
        raise Denied(*result.reasons, result=result)
    return result


def decide(
    request: VerifyRequest, receipt: Receipt | None, progress: Progress | None = None
) -> Verification:
    """Verify, and write the receipt. A denial is returned."""
    audited = audit(request, progress)
    if receipt:
        receipt.write(audited)
    return audited.result
