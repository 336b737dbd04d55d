"""Taking in a third party's model as it is: its source, its revision, its publisher's signature."""

import base64
import hashlib
import os
import re
from contextlib import suppress
from typing import NamedTuple

from attest.authentic.trusted import unchecked
from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.codes import encodable
from attest.core.common.errors import AttestError, InputError
from attest.core.common.parsing import parse_json
from attest.core.common.text import shorten, some
from attest.core.formats.release import PublisherSignature, Upstream
from attest.core.inventory.inventory import Inventory
from attest.models.hashed import HashedModel
from attest.operations.model_names import cached_repository
from attest.readers.model_card import Card
from attest.readers.public_records import public_names
from attest.signing.oms import SIGNATURE
from attest.sources.local import Local

HUB = "hf://"
_LONGEST = 500
_SOURCE = re.compile(r"(?P<source>.+?)(?:@(?P<revision>[^@]+))?", re.DOTALL)
# A URL's user and password, and its query, which in a signed link is a token.
_CREDENTIALS = re.compile(r"(?<=://)(?<!hf://)[^/]*@|\?[^@]*")
_ON_THE_HUB = re.compile(r"(?:hf://|https://huggingface\.co/)?([\w][\w.-]*/[\w][\w.-]*)/?")
_COMMIT = re.compile("[0-9a-f]{7,40}")
_OWN_MODEL = (
    "Download it again. A model that you changed is your own: sign the download with --upstream, "
    "and your model with that as --parent."
)


class Download(NamedTuple):
    """What the Hub's client noted about a folder that it filled."""

    # The cache names it. A download into a folder of one's own does not.
    repository: str | None
    commits: set[str]
    # The files that decide how the model behaves, and that are not as they were downloaded.
    altered: list[str]


def download_of(hashed: HashedModel) -> Download | None:
    """What the client's records show, or None if it kept none."""
    folder, inventory = hashed.listing.source, Inventory(hashed.manifest)
    repository, commits, altered = cached_repository(folder.path), set[str](), []
    for name in filter(inventory.files.__contains__, inventory.deciding):
        commit, tag = _noted(folder, name, is_cache=repository is not None)
        commits.update(filter(None, [commit]))
        if tag is None or tag != _tag(hashed, name, len(tag)):
            altered.append(name)
    return Download(repository, commits, altered) if commits else None


def _noted(folder: Local, name: str, is_cache: bool) -> tuple[str | None, str | None]:
    """The commit and the digest under which the client stored a file."""
    with suppress(OSError, ValueError, InputError):
        if is_cache:
            return folder.path.resolve().name, os.path.basename(os.readlink(folder.path_of(name)))
        if folder.shape == "folder":
            note = folder.head(f".cache/huggingface/download/{name}.metadata", 1024)
            commit, tag = note.decode().split()[:2]
            return commit, tag
    return None, None


def _tag(hashed: HashedModel, name: str, digits: int) -> str:
    """The Hub names a large file by its SHA-256, and a small one as git does."""
    digest, size, _ = hashed.manifest.files[name]
    if digits == len(digest) or size > limits.TEXT_BYTES:
        return digest
    data = hashed.listing.source.head(name, size)
    return hashlib.sha1(b"blob %d\0%s" % (size, data), usedforsecurity=False).hexdigest()


def parse_source(given: str) -> tuple[str, str | None]:
    """The source and any revision in `SOURCE[@REVISION]`. The Hub has one spelling."""
    text = _CREDENTIALS.sub("", encodable(given.strip()))
    text = text if "://" in text else public_names((text,))[0]  # A path may name a home folder.
    if not (match := _SOURCE.fullmatch(text)) or len(text) > _LONGEST or not match[1].strip():
        raise InputError(
            f"--upstream is empty, or over {_LONGEST} characters.",
            f"Say where the model came from, such as {HUB}ORG/NAME@REVISION.",
        )
    hub = _ON_THE_HUB.fullmatch(match["source"])
    return HUB + hub[1] if hub else match["source"], match["revision"]


def take_in(given: str, hashed: HashedModel, card: Card) -> tuple[Upstream, bytes | None]:
    """What to sign about the model's origin, and the publisher's signature if there is one."""
    source, revision = parse_source(given)
    if download := download_of(hashed):
        revision = _confirmed(download, source, revision)
    signature, data = _signature(hashed)
    upstream = Upstream(
        source=source,
        revision=revision,
        base_models=card.base_models,
        as_downloaded=download is not None,
        signature=signature,
    )
    return upstream, data


def _confirmed(download: Download, source: str, revision: str | None) -> str | None:
    """The revision. Raises if the client's records contradict the signer."""
    if download.altered:
        cause = f"These files are not as they came from the Hub: {some(download.altered)}."
        raise InputError(cause, _OWN_MODEL)
    own = f"{HUB}{download.repository}"
    if download.repository and source.lower() not in (own.lower(), download.repository.lower()):
        cause = f"--upstream names {shorten(source, 100)}, and this is a download of {own}."
        raise InputError(cause, f"Pass --upstream {own}.")
    commit, *others = sorted(download.commits)
    if others:
        cause = f"The files came from several revisions: {some(sorted(download.commits), 3)}."
        raise InputError(cause, "Download one revision into an empty folder.")
    if revision and _COMMIT.fullmatch(revision) and not commit.startswith(revision):
        cause = f"--upstream names the revision {revision}, and the files came from {commit}."
        raise InputError(cause, "Leave out the revision, or download that one.")
    return commit


def _signature(hashed: HashedModel) -> tuple[PublisherSignature | None, bytes | None]:
    folder, inventory = hashed.listing.source, Inventory(hashed.manifest)
    if folder.shape == "file" or not folder.is_file(SIGNATURE):
        return None, None
    data = folder.read(SIGNATURE, limits.BUNDLE_BYTES)
    listed = _digests_in(data, folder.path_of(SIGNATURE))
    files = {name: file.sha256 for name, file in inventory.files.items()}
    if differing := [
        name for name in inventory.deciding if listed.get(name) not in (None, files.get(name))
    ]:
        cause = f"The publisher's {SIGNATURE} is for other bytes of {some(differing)}."
        raise InputError(cause, _OWN_MODEL)
    signer = None
    with suppress(AttestError):  # It may hold a chain of certificates, which attest does not read.
        signer = unchecked(data, SIGNATURE).signer.label
    covers = inventory.deciding.keys() <= listed.keys()
    return PublisherSignature(
        attachment=sha256(data), claimed_signer=signer, covers_model=covers
    ), data


def _digests_in(data: bytes, name: str) -> dict[str, str]:
    """The SHA-256 that an OpenSSF signature gives for each file. It may use another hash."""
    try:
        payload = base64.b64decode(parse_json(data.decode(), name)["dsseEnvelope"]["payload"])
        resources = parse_json(payload.decode(), name)["predicate"].get("resources", ())
        return {one["name"]: one["digest"] for one in resources if one["algorithm"] == "sha256"}
    except (InputError, ValueError, LookupError, TypeError, AttributeError):
        fix = "Download it again or, if it is something else, move it out of the folder."
        raise InputError(f"{name} is not an OpenSSF model signature.", fix) from None
