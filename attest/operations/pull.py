"""Pulling: signature, policy and listing first, then the weights, and only then the folder."""

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from attest.authentic.public_keys import KeySource
from attest.authentic.trusted import TrustOptions, unchecked
from attest.core.common.errors import Denied, InputError, NotAuthentic
from attest.core.common.text import shorten
from attest.core.decision.results import Verification
from attest.core.formats.exclusions import PASSPORT_FOLDER
from attest.disk.passport_layout import default_passport
from attest.disk.paths import StrPath, as_path, os_errors, several
from attest.disk.reading import digest_stream
from attest.disk.staging import is_taken, staging
from attest.models.download import download
from attest.models.streamed import Copy, survey
from attest.models.workers import Progress
from attest.operations.verify import Opened, Verifier, VerifyRequest
from attest.passports.opening import open_store
from attest.passports.reading import read_passport
from attest.passports.remote import folder_in, remote_at
from attest.passports.store import DAMAGED, is_url


def pull(
    url: str,
    folder: StrPath,
    *,
    only: str | Sequence[str] | None = None,
    key: KeySource | Sequence[KeySource] | None = None,
    identity: str | Sequence[str] | None = None,
    issuer: str | Sequence[str] | None = None,
    trusted_root: StrPath | None = None,
    tsa_root: StrPath | Sequence[StrPath] | None = None,
    passport: StrPath | None = None,
    stage: str = "production",
    policy: StrPath | None = None,
    at: datetime | str | None = None,
    allow_withheld: bool = False,
    parent: StrPath | None = None,
    jobs: int | None = None,
    baseline: StrPath | None = None,
    allow_missing: bool = False,
    expect_digest: str | None = None,
    parent_model: StrPath | None = None,
) -> Path:
    """Download an authentic, allowed model, and return the path to load: `folder`, or the file
    in it for a one-file model.

    Raises as `verify` does, and `folder` then does not appear.
    """
    trust = TrustOptions(
        several(key), several(identity), several(issuer), trusted_root, several(tsa_root)
    )
    rest = (allow_withheld, parent, jobs, baseline, allow_missing, expect_digest, parent_model)
    request = VerifyRequest(url, trust, passport, False, stage, policy, at, *rest)
    result, path = fetch(request, folder, several(only))
    if result.decision != "allowed":
        raise Denied(*result.reasons, result=result)
    return path


def fetch(
    request: VerifyRequest, folder: StrPath, only: Sequence[str], progress: Progress | None = None
) -> tuple[Verification, Path]:
    """The decision, and where the model now is if it was allowed."""
    if not is_url(request.model):
        raise InputError(
            f"{shorten(str(request.model), 200)} is not a store's URL.",
            "Begin it with hf://, s3://, models:/ or oci://. For a folder, use `attest verify`.",
        )
    if is_url(folder):
        raise InputError("A pull writes to a folder, not to a URL.", "Name a new folder.")
    given = as_path(folder, "the folder")
    target = Path(os.path.realpath(given))
    verifier = Verifier(request)
    opened = verifier.open(*verifier.find())
    passport, url = opened.verified.passport, verifier.request.model
    assert is_url(url)
    remote = remote_at(url)
    copy = survey(remote, passport.manifest, folder_in(remote, opened.store), verifier.leeway, only)
    name = copy.names.signed[0] if passport.manifest.shape == "file" else ""

    if any(one.partition("/")[0] == PASSPORT_FOLDER for one in copy.names.signed):
        raise InputError(
            f"The model has files of its own in {PASSPORT_FOLDER}/, where its passport would go.",
            "Download it with the store's own tool, and run `attest verify` with --passport.",
        )

    # What would be decided if every byte proved right. Excluded files stay behind, code and all.
    alone = replace(passport, hidden=())
    early = replace(opened.verified, passport=alone, extent=copy.names.extent)
    if (result := verifier.conclude(opened._replace(verified=early)).result).decision != "allowed":
        return result, given / name

    opened = verifier.with_base(opened, progress)
    if not is_taken(target):
        with staging(target) as staged:
            if not is_taken(target):  # Another pull may have made it while this one waited.
                extent = download(copy, staged, passport.hash_states, request.jobs, progress)
                _copy_passport(opened, default_passport(staged / name))
                result = verifier.conclude(verifier.with_model(opened, extent, ())).result
                if result.decision == "allowed":
                    with os_errors("write", given):
                        staged.rename(target)
                return result, given / name
    return _already_there(verifier, opened, copy, given, name, progress), given / name


def _copy_passport(opened: Opened, folder: Path) -> None:
    for name, digest in opened.digests.items():
        path = folder / name
        with os_errors("write", path), opened.store.open(name) as source:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                if digest_stream(source, file) != digest:
                    raise NotAuthentic(DAMAGED(f"{name} changed after it was verified.", name))
                file.flush()
                os.fsync(file.fileno())


def _already_there(
    verifier: Verifier,
    opened: Opened,
    copy: Copy,
    folder: Path,
    name: str,
    progress: Progress | None,
) -> Verification:
    """Hash a folder that an earlier pull made. It is never altered."""
    model = folder / name
    verifier.leeway = copy.names.leeway  # With --only, it need not be whole.
    try:
        if not all((folder / one).is_file() for one in copy.names.signed):
            raise InputError("Files of the release are not in it.", "")
        local = open_store(default_passport(model))
        _, digests = read_passport(local, unchecked, unchecked, allow_withheld=True)
        # It may lack endorsements that came later. The store's passport is the one that decides.
        if not digests.items() <= opened.digests.items():
            raise InputError("It has another passport, or an endorsement that the store lacks.", "")
        checked = verifier.check(opened._replace(store=local), model, progress)
    except (InputError, NotAuthentic) as error:
        raise InputError(
            f"{folder} exists and is not this release, so it is never replaced. "
            f"{error.reasons[0].message}",
            "Name a new folder, or delete that one.",
        ) from None
    return verifier.conclude(verifier.with_model(opened, *checked)).result
