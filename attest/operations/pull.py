"""Pulling: signature, policy and listing first, then the weights, and only then the folder."""

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from attest.authentic.public_keys import KeySource
from attest.authentic.trusted import unchecked
from attest.authentic.workers import Progress
from attest.core.common.errors import Denied, InputError, NotAuthentic
from attest.core.common.text import shorten
from attest.core.decision.case import Case, Extent
from attest.core.decision.results import Verification
from attest.core.formats.exclusions import PASSPORT_FOLDER
from attest.disk.passport_layout import default_passport
from attest.disk.paths import StrPath, as_path, os_errors, several
from attest.disk.staging import is_taken, publish, staging
from attest.models.download import download
from attest.models.systems import WholeCopy, check_model
from attest.operations.verify import Components, Verifier, VerifyRequest
from attest.passports.audit import Audit
from attest.passports.components import locate_components, with_own_passports
from attest.passports.locating import passport_of
from attest.passports.opening import open_unverified
from attest.sources.local import Local
from attest.sources.urls import SCHEME_LIST, is_url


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
    parent: StrPath | Sequence[StrPath] | None = None,
    jobs: int | None = None,
    baseline: StrPath | None = None,
    allow_missing: bool = False,
    expect_digest: str | None = None,
    parent_model: StrPath | None = None,
    log: StrPath | None = None,
    log_key: KeySource | None = None,
    component: Components = (),
) -> Path:
    """Download an authentic, allowed model, and return the path to load.

    That is `folder`, or the file in it for a one-file model. Raises as `verify` does, and `folder`
    then does not appear.
    """
    result, path = fetch(VerifyRequest.of(locals(), model=url), folder, several(only))
    if result.decision != "allowed":
        raise Denied(*result.reasons, result=result)
    return path


def fetch(
    request: VerifyRequest, folder: StrPath, only: Sequence[str], progress: Progress | None = None
) -> tuple[Verification, Path]:
    """Pull as `pull` does, but return a denial. Gives the decision and the path to load."""
    if not is_url(request.model):
        raise InputError(
            f"{shorten(str(request.model), 200)} is not a store's URL.",
            f"Begin it with {SCHEME_LIST}. For a folder, use `attest verify`.",
        )
    if is_url(folder):
        raise InputError("A pull writes to a folder, not to a URL.", "Name a new folder.")
    given = as_path(folder, "the folder")
    target = Path(os.path.realpath(given))
    verifier = Verifier(request)
    source, model = verifier.find(), verifier.model
    case = verifier.open(source)
    assert model is not None
    passport = case.passport
    copy = WholeCopy(model, case, source, verifier.leeway(case), only)
    # Decide first as if every byte will prove right, so that a denial costs no download.
    # Excluded files are not downloaded, so any code among them does not count.
    early = replace(case, extent=copy.check_listing())
    name = next(iter(copy.files)) if passport.manifest.shape == "file" else ""
    if any(path.partition("/")[0] == PASSPORT_FOLDER for path in copy.files):
        raise InputError(
            f"The model has files of its own in {PASSPORT_FOLDER}/, where its passport would go.",
            "Download it with the store's own tool, and run `attest verify` with --passport.",
        )
    if (result := verifier.conclude(early, source).result).decision != "allowed":
        return result, given / name

    case = replace(verifier.with_others(case, source, progress), weights_checked=True)
    if not is_taken(target):
        with staging(target) as staged:
            if not is_taken(target):  # Another pull may have made it while this one waited.
                extent = download(copy, staged, request.jobs, progress)
                audited = verifier.conclude(replace(case, extent=extent), source)
                papers = _copy_passports(audited, staged / name)
                if audited.result.decision == "allowed":
                    with os_errors("write", given):
                        publish(staged, target, last=papers.name)
                return audited.result, given / name
    extent = _already_there(case, copy, given, name, request.jobs, progress)
    return verifier.conclude(replace(case, extent=extent), source).result, given / name


def _copy_passports(audited: Audit, model: Path) -> Path:
    """Write a model's passport and those of the components in it. Returns the place of its own."""
    for entry in audited.passport.predicate.components:
        if entry.path:
            _copy_passports(audited.components[entry.name], model / entry.path)
    folder = default_passport(model)
    for name in audited.passport.parts:
        path = folder / name
        with os_errors("write", path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                audited.copy(name, file)
                file.flush()
                os.fsync(file.fileno())
    return folder


def _already_there(
    case: Case,
    copy: WholeCopy,
    folder: Path,
    name: str,
    jobs: int | None,
    progress: Progress | None,
) -> Extent:
    """Hash a folder that an earlier pull made. It is never altered."""
    model = Local(folder / name, "the model")
    try:
        if not all((folder / path).is_file() for path in copy.files):
            raise InputError("Files of the release are not in it.", "")
        local = passport_of(model, None)
        # The local passport may lack later endorsements, since the store's passport decides.
        if not open_unverified(local).passport.parts.items() <= case.passport.parts.items():
            raise InputError("It has another passport, or an endorsement that the store lacks.", "")
        place = locate_components(case, model, local)
        with_own_passports(case, place, unchecked, unchecked, may_withhold=True)
        return check_model(model, case, local, copy.own.leeway, jobs, progress)
    except (InputError, NotAuthentic) as error:
        raise InputError(
            f"{folder} exists and is not this release, so it is never replaced. "
            f"{error.reasons[0].message}",
            "Name a new folder, or delete that one.",
        ) from None
