"""What a verification was made from."""

from collections.abc import Mapping
from dataclasses import dataclass

from attest.core.common.codes import Note
from attest.core.decision.judging import Judged
from attest.core.decision.passport import Passport, Previous
from attest.core.decision.results import Verification
from attest.disk.settings import PolicyFile
from attest.passports.store import Store

WEIGHTS_NOT_CHECKED = Note("weights-not-checked", "The weights were not checked (--skip-model).")


@dataclass(frozen=True)
class Audit:
    """A verification with what it was made from, for reports and receipts."""

    result: Verification
    passport: Passport
    judged: tuple[Judged, ...]
    policy: PolicyFile
    store: Store
    # Every file of the passport, with the digest that it had when it was checked.
    digests: Mapping[str, str]
    baseline: Previous | None = None
