"""Writing down what a decision used, so that `--as-reported` can make it again from a PDF."""

from dataclasses import replace
from itertools import starmap
from typing import NamedTuple
from zipfile import ZIP_DEFLATED

from attest.authentic.public_keys import PublicKey, parse_public_key, public_pem
from attest.core.common.codes import Reason
from attest.core.decision.assessing import assess
from attest.core.decision.case import Case
from attest.log.extract import extract_of
from attest.operations.replaying import BASELINE, INDEX, Inputs, LogInputs, Observed, parent_name
from attest.operations.verify import Verifier
from attest.passports.audit import Audit
from attest.passports.locating import passport_at
from attest.passports.opening import open_unverified
from attest.passports.packing import pack, zipped


class Recorded(NamedTuple):
    """The archive of inputs, and whether the log that was consulted is too large to be in it."""

    archive: bytes
    lacks_log: bool


def record(verifier: Verifier, audited: Audit) -> Recorded:
    """All that a verification used besides its passport and policy, wherever that was read."""
    trust, policy, result = verifier.trust, audited.policy, audited.result
    files = {}
    if verifier.baseline_source and isinstance(baseline := audited.case.baseline, Case):
        # Its `parts` are the copy's own. What the log added to it, the log will add again.
        files[BASELINE] = pack(verifier.baseline_source, baseline.passport)
    for number, parent in enumerate(map(passport_at, verifier.parents), 1):
        files[parent_name(number)] = pack(parent, open_unverified(parent).passport)
    log, extract = None, None
    if releases := verifier.history.releases:
        assert releases.log.trust.key is not None
        log = LogInputs(key=_pem(releases.log.trust.key), notes=releases.log.signed_notes)
        files |= (extract := extract_of(releases.log)) or {}
    retirements = (signer.retired for signer in policy.policy.signers if signer.retired)
    observed = {name: _observed(own) for name, own in audited.tree()}
    inputs = Inputs(
        at=result.at,
        retired_by=max((time for time in retirements if time <= trust.now), default=None),
        keys=tuple(sorted({*map(_pem, starmap(parse_public_key, trust.options.key_texts))})),
        identities=tuple(zip(trust.options.identities, trust.options.issuers, strict=True)),
        policy=policy.digest if policy.path else None,
        policy_keys=dict(sorted(policy.keys.items())),
        baseline="attached" if BASELINE in files else "none" if verifier.is_first else None,
        parents=len(verifier.parents),
        log="none" if result.log == "none" else log,
        observed={name: seen for name, seen in observed.items() if seen != Observed()},
        paired={item.canonical_sha256: item.paired for item in result.evidence if item.paired},
    )
    files[INDEX] = inputs.model_dump_json(indent=2).encode()
    archive = zipped(
        files,
        lambda name: len(files[name]),
        lambda name, target: target.write(files[name]),
        compression=ZIP_DEFLATED,
        root="",
    )
    return Recorded(archive, lacks_log=log is not None and extract is None)


def _pem(key: PublicKey) -> str:
    return public_pem(key).decode()


def _observed(audited: Audit) -> Observed:
    case, of_bases = audited.case, []
    if case.bases:
        policy, at = audited.policy.policy, audited.result.at
        full, bare = (assess(one, policy, at) for one in (case, replace(case, bases=())))
        known = {*bare.reasons, *bare.waived}
        of_bases = [one for one in (*full.reasons, *full.waived) if one not in known]
    return Observed(
        absent=tuple(sorted(case.inventory.absent)),
        hidden=tuple(one for one in case.hidden if one not in case.passport.hidden),
        elsewhere=tuple(map(Reason.without_place, case.elsewhere)),
        of_bases=tuple(
            one.without_place().model_copy(update={"waived": False}) for one in of_bases
        ),
    )
