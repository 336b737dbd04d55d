"""Reading the endorsements in a passport, each under its own signature."""

import re

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.codes import Code, Reason
from attest.core.common.errors import InputError
from attest.core.decision.passport import Endorsement
from attest.core.formats.endorsement import parse_endorsement
from attest.core.formats.identity import SigningTime
from attest.disk.passport_layout import BUNDLE, ENDORSEMENTS
from attest.passports.leftovers import UPLOAD_AGAIN
from attest.passports.parts import CheckBundle, PartReader
from attest.passports.store import DAMAGED

MOVED = Code(
    "endorsement-moved",
    "invalid",
    "An endorsement in the passport was made for another passport.",
    "Remove it, and have its signer endorse this passport.",
)
_ENDORSEMENT_BUNDLE = re.compile(rf"{ENDORSEMENTS}/([0-9a-f]{{64}})/{re.escape(BUNDLE)}")


def read_endorsements(
    reader: PartReader, passport_digest: str, check: CheckBundle
) -> tuple[Endorsement, ...]:
    matches = list(filter(None, map(_ENDORSEMENT_BUNDLE.fullmatch, sorted(reader.store.sizes))))
    limits.check_count("The passport", len(matches), limits.ENDORSEMENTS, "endorsements")
    found = []
    for match in matches:
        name, digest = match.group(0, 1)
        signature = check(reader.bundle(name), name)
        if sha256(signature.payload) != digest:
            reader.problems.append(DAMAGED(f"{name} is not the one its folder names.", name))
            continue
        try:
            statement = parse_endorsement(signature.payload, name)
        except InputError as newer:  # Which of its files belong there is unknown too.
            reader.too_new, folder = newer, name.removesuffix(BUNDLE)
            reader.named.update(one for one in reader.store.sizes if one.startswith(folder))
            continue
        if statement.subject_digest != passport_digest:
            reader.problems.append(_moved(name, statement.subject_digest))
        predicate = statement.predicate
        time = SigningTime(claimed=predicate.signed_at, proven=signature.proven_time)
        evidence = reader.evidence(predicate.evidence, name.removesuffix(BUNDLE))
        found.append(Endorsement(digest, predicate, signature.signer, time, evidence))
    return tuple(sorted(found, key=lambda endorsement: endorsement.time.claimed))


def _moved(name: str, other: str) -> Reason:
    message = (
        f"{name} endorses another passport, {other}. That is left when a model is signed again and "
        "uploaded over its old copy."
    )
    folder = name.removesuffix(BUNDLE)
    fix = f"Remove {folder}, and have its signer endorse this passport. {UPLOAD_AGAIN}"
    return MOVED(message, name, fix)
