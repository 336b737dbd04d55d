"""Receipts: a signed SLSA Verification Summary (VSA v1) of one `verify`."""

import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.common.version import __version__
from attest.core.decision.assessing import assess
from attest.core.decision.case import LogView
from attest.core.formats.statement import write_statement
from attest.disk.passport_layout import BUNDLE, SUMS, default_passport
from attest.disk.paths import StrPath, as_path, inside, os_errors
from attest.disk.writing import write_whole
from attest.operations.clock import now
from attest.operations.verify import VerifyRequest
from attest.passports.audit import Audit
from attest.passports.receipts import DETAILS, SUMMARY_TYPE, receipt_at
from attest.signing.bundles import BundleSigner
from attest.signing.choosing import Key, SigningOptions, open_signer
from attest.signing.key_file import Password
from attest.sources.urls import is_url

VERIFIER_ID = "urn:attest:verifier"
PROTECTED_LEVEL, OPEN_LEVEL = "ATTEST_PROTECTED_STAGE", "ATTEST_OPEN_STAGE"
_LONGEST_NAME = 200


@dataclass(frozen=True)
class Receipt:
    """A receipt that is yet to be written."""

    path: Path
    signer: BundleSigner
    request: VerifyRequest
    deployment: str | None

    @classmethod
    def prepare(
        cls,
        request: VerifyRequest,
        path: StrPath | None,
        key: Key | None,
        deployment: str | None,
        password: Password,
    ) -> Self | None:
        """Check the receipt's place and open its key, before the weights are read.

        An earlier receipt at `path` is removed first, so that it cannot speak for a run that fails.
        """
        if path is None and key is None and deployment is None:
            return None
        place = None
        if path is not None:
            place = as_path(path, "--receipt")
            _check_outside(place, request)
            place = _clear(place)
        if place is None or key is None:
            cause = "--receipt and --receipt-key go together, and --deployment needs them."
            raise InputError(cause, "Give both, or neither.")
        if deployment is not None and not 0 < len(deployment.strip()) <= _LONGEST_NAME:
            raise InputError("--deployment is no name.", f"Give 1 to {_LONGEST_NAME} characters.")
        if request.as_reported:
            cause = "A receipt vouches for today, and --as-reported repeats a past decision."
            raise InputError(cause, "Leave out --as-reported or --receipt.")
        if request.skip_model:
            raise InputError(
                "A receipt vouches for the weights, and --skip-model does not check them.",
                "Leave out --skip-model or --receipt.",
            )
        signer = open_signer(SigningOptions(key=key, password=password))
        with os_errors("write the receipt", place):
            place.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(place.parent, os.W_OK):
            raise InputError(f"Cannot write in {place.parent}.", "Give --receipt another place.")
        return cls(place, signer, request, deployment and encodable(deployment.strip()))

    def write(self, audit: Audit) -> None:
        """Sign the summary of a verification, and write it."""
        # The model's subfolders may be links to elsewhere. Only its passport says which it has.
        for folder in {name.rpartition("/")[0] for name in audit.passport.manifest.listed} - {""}:
            if self.path.is_relative_to(Path(self.request.model or "", folder).resolve()):
                raise _lies_in(self.path, "model")
        summary = _summary(audit, self.request, self.deployment)
        payload = write_statement(SUMMARY_TYPE, SUMS, audit.result.model_digest, summary)
        write_whole(self.path, self.signer.sign(payload))


def _check_outside(path: Path, request: VerifyRequest) -> None:
    places = {}
    if request.model:  # An empty name is refused later, once the earlier receipt is gone.
        places["model"] = model = as_path(request.model, "the model")
        with os_errors("read the model", model):
            places["passport"] = default_passport(model)
    if request.passport:
        passport = as_path(request.passport, "the passport")
        places["passport"] = passport.parent if passport.name == BUNDLE else passport
    for what, place in places.items():
        if inside(path, place) is not None:
            raise _lies_in(path, what)


def _lies_in(path: Path, what: str) -> InputError:
    return InputError(
        f"The receipt {path} would lie in the {what}, which would then no longer verify.",
        "Give --receipt a place outside it.",
    )


def _clear(given: Path) -> Path:
    """Remove the receipt at a path, through any link, and never a file of another kind."""
    path = Path(os.path.realpath(given))
    with os_errors("replace the receipt", given):
        if given.exists():
            if not path.is_file() or (path.stat().st_size and not receipt_at(path)):
                raise InputError(
                    f"{given} exists and is not a receipt, so it is never replaced.",
                    "Give --receipt a new file name.",
                )
            path.unlink(missing_ok=True)
    return path


def _lapsed(audit: Audit, moment: datetime) -> bool:
    """Whether a waiver, evidence or the log ran out between the time judged for and `moment`."""
    at = audit.result.at
    said = (item for _, own in audit.tree() for item in own.result.endorsements)
    waivers = [item.waiver for item in said if item.counts and item.waiver]

    def reasons_at(time: datetime) -> set[tuple[str | None, ...]]:
        reasons = assess(audit.case, audit.policy.policy, time).reasons
        return {(reason.code, reason.evidence, reason.component) for reason in reasons}

    expired = any(waiver.expires <= moment for waiver in waivers)
    expired |= isinstance(log := audit.result.log, LogView) and log.fresh_until < moment
    return at < moment and (expired or bool(reasons_at(moment) - reasons_at(at)))


def _inputs(audit: Audit) -> Iterator[dict[str, Any]]:
    """Every attestation that the decision used, named by its digest and not by where it lay."""
    result = audit.result
    used = [
        (posixpath.join(component, name), "bundle", digest)
        for component, own in audit.tree()
        for name, digest in sorted(own.parts.items())
        if name.rpartition("/")[2] == BUNDLE
    ]
    if result.baseline and result.baseline != "none":
        used.append(("baseline", "passport", result.baseline))
    used += [("parent", "passport", digest) for digest in audit.case.checked_parents]
    for name, kind, digest in used:
        uri = f"urn:attest:{kind}:sha256:{digest}"
        yield {"name": name, "uri": uri, "digest": {"sha256": digest}}


def _summary(audit: Audit, request: VerifyRequest, deployment: str | None) -> dict[str, Any]:
    result, moment = audit.result, now()
    # A receipt is dated now, so an earlier --at must not lend it a pass that has since run out.
    lapsed = request.at is not None and _lapsed(audit, moment)
    # An open stage allows a model that has reasons against it. Many readers look only for
    # PASSED, so such a receipt says FAILED.
    passed = result.decision == "allowed" and result.weights_checked
    passed = passed and not result.reasons and not lapsed
    level = PROTECTED_LEVEL if result.protected else OPEN_LEVEL
    if result.missing:  # The subject is the whole release, and that is not what was judged.
        level += "_PARTIAL"
    policy = audit.policy.path
    shown = result.model_dump(mode="json", include={"at", "signer"})
    issued = moment.strftime("%Y-%m-%dT%H:%M:%SZ")
    by_digest = f"urn:attest:model:sha256:{result.model_digest}"
    unusual = {
        "lapsed": lapsed,
        "missing": len(result.missing),
        "changed": result.changed,
        "source": result.source,
        "deployment": deployment,
        "hosted": [one.label for _, own in audit.tree() for one in own.result.release.hosted],
        "log": result.model_dump(mode="json", include={"log"}).get("log"),
    }
    return {
        "verifier": {"id": VERIFIER_ID, "version": {"attest": __version__}},
        "timeVerified": issued,
        "resourceUri": request.model if is_url(request.model) else by_digest,
        "policy": {
            "uri": policy.resolve().as_uri() if policy else "urn:attest:policy:default",
            "digest": {"sha256": result.policy_digest},
        },
        "inputAttestations": list(_inputs(audit)),
        "verificationResult": "PASSED" if passed else "FAILED",
        "verifiedLevels": [level if passed else "FAILED"],
        DETAILS: {
            "decision": result.decision,
            "stage": result.stage,
            "protected": result.protected,
            "issuedAt": issued,
            "judgedAt": shown["at"],
            "name": result.release.name,
            "version": result.release.version,
            "passportDigest": result.passport_digest,
            # Arguments can grant trust that the policy's digest does not show.
            "signer": shown["signer"],
            "reasons": sorted({reason.code for reason in result.reasons}),
            "waived": sorted({reason.code for reason in result.waived}),
            "baseline": result.baseline,
            "sampleData": any(i.sample for _, own in audit.tree() for i in own.result.evidence),
            "withheld": sum(item.withheld for item in result.evidence),
            **{name: value for name, value in unusual.items() if value},
        },
    }
