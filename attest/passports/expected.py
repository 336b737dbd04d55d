"""Holding a passport against the digest that the verifier expects, which stops a rollback."""

import re

from attest.core.common.codes import Code
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.common.text import shorten
from attest.core.decision.passport import Passport

UNEXPECTED = Code(
    "digest-unexpected",
    "invalid",
    "Neither the model nor its passport has the digest given as --expect-digest.",
    "Fetch the release that you expect: an older one may have been put in its place.",
)


def check_expected(passport: Passport, given: str) -> None:
    digest = given.strip().lower().removeprefix("sha256:") if isinstance(given, str) else ""
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise InputError(
            f"--expect-digest: {shorten(repr(given), 100)} is not a SHA-256 digest.",
            "Give all 64 digits of the Model or Passport line that `attest sign` printed.",
        )
    if digest not in (passport.model_digest, passport.digest):
        release = passport.predicate.release
        title = " ".join(filter(None, (release.name, release.version)))
        raise NotAuthentic(
            UNEXPECTED(
                f"Expected {digest}, but this is {title}, with the model digest "
                f"{passport.model_digest} and the passport digest {passport.digest}."
            )
        )
