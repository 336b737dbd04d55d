"""`model.sig`, the OpenSSF Model Signing format, from digests that were already computed."""

import hashlib
import os
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

from cryptography.hazmat.primitives.asymmetric import ed25519

from attest.authentic.model_files import Listing
from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.formats.statement import write_statement
from attest.disk.paths import inside
from attest.models.hashed import HashedModel
from attest.signing.bundles import BundleSigner
from attest.sources.local import Local

PREDICATE_TYPE = "https://model_signing/signature/v1.0"
SIGNATURE = "model.sig"

# model_signing passes over these unless told not to, and would report a signed one as missing.
_GIT_PATHS = (".git", ".gitattributes", ".github", ".gitignore")
# What attest leaves out by default and may appear after signing.
_EXPECTED_LATER = (SIGNATURE, ".cache/huggingface", ".DS_Store")
_WITHOUT = "or leave out --oms."


def check_signer(signer: BundleSigner) -> None:
    """Raise if model_signing could not verify this signer's signatures."""
    if isinstance(signer.public_key, ed25519.Ed25519PublicKey):
        raise InputError(
            "model_signing cannot verify a model.sig made with an Ed25519 key.",
            f"Use a P-256 or P-384 key, {_WITHOUT}",
        )


def sign(
    hashed: HashedModel, passport: Path, signer: BundleSigner, set_aside: Path | None = None
) -> bytes:
    """The bytes of `model.sig`.

    It ignores the passport's folder and `set_aside`, to which an earlier passport may be moved
    afterwards.
    """
    check_signer(signer)
    listing = hashed.listing
    digests = {name: file.sha256 for name, file in hashed.manifest.listed.items()}
    if listing.source.shape == "file":
        if SIGNATURE in digests:
            raise InputError(
                f"The model is itself called {SIGNATURE}, and its signature would replace it.",
                f"Rename it, {_WITHOUT}",
            )
        digests, ignored = dict.fromkeys(".", *digests.values()), []
    else:
        digests = {name: digest for name, digest in digests.items() if not _under(name, _GIT_PATHS)}
        _check_folder(listing, digests)
        ignored = _ignored(listing, [passport] if set_aside is None else [passport, set_aside])
        ignored = sorted({*ignored, *_unsigned_in_components(hashed)})
    names = sorted(digests, key=lambda name: name.split("/"))
    predicate = {
        "serialization": {
            "method": "files",
            "hash_type": "sha256",
            "allow_symlinks": any(
                map(os.path.islink, map(listing.source.path_of, hashed.manifest.listed))
            ),
            "ignore_paths": ignored,
        },
        "resources": [
            {"name": name, "algorithm": "sha256", "digest": digests[name]} for name in names
        ],
    }
    root = hashlib.sha256(b"".join(bytes.fromhex(digests[name]) for name in names)).hexdigest()
    subject = encodable(os.path.basename(os.path.abspath(listing.source.path)))
    return signer.sign(write_statement(PREDICATE_TYPE, subject, root, predicate))


def _unsigned_in_components(hashed: HashedModel) -> Iterator[str]:
    """The outermost names in a system's components that hold no signed file, such as passports."""
    source, signed = hashed.listing.source, hashed.manifest.inside
    held = {str(above) for name in signed for above in (name, *PurePosixPath(name).parents)}
    for name in (name for path in hashed.apart for name in source.search(path)):
        steps = (*map(str, reversed(PurePosixPath(name).parents)), name)
        yield from islice((step for step in steps if step not in held), 1)


def _under(name: str, paths: Collection[str]) -> bool:
    return any(name == path or name.startswith(path + "/") for path in paths)


def _check_folder(listing: Listing[Local], names: Collection[str]) -> None:
    if not names:
        raise InputError(
            f"{listing.source.path} holds only git's own files, which {SIGNATURE} cannot cover.",
            f"Name the folder that holds the model, {_WITHOUT}",
        )
    if (listing.source.path / SIGNATURE).is_dir():
        raise InputError(
            f"{listing.source.path / SIGNATURE} is a folder.", f"Rename it, {_WITHOUT}"
        )
    parents = {PurePosixPath(parent) for parent in {name.rpartition("/")[0] for name in names}}
    for folder in sorted({above for parent in parents for above in (parent, *parent.parents)}):
        if folder.name and (listing.source.path / folder).is_symlink():
            raise InputError(
                f"{folder} is a link to a folder, and model_signing does not look inside one.",
                f"Copy the model with `cp -rL`, {_WITHOUT}",
            )


def _ignored(listing: Listing[Local], folders: Collection[Path]) -> list[str]:
    """The paths that model_signing must pass over. It has no globs. None hides a signed file."""
    later = [
        *_EXPECTED_LATER,
        *filter(None, (inside(folder, listing.source.path) for folder in folders)),
    ]
    unused = [path for path in later if not any(_under(name, [path]) for name in listing.files)]
    ignored = sorted({*_GIT_PATHS, *unused, *listing.left_out, *listing.excluded})
    for name in ignored:
        if encodable(name) != name:
            raise InputError(
                f"{SIGNATURE} must list what is left out, and {name} is not valid UTF-8.",
                f"Rename it, {_WITHOUT}",
            )
    return ignored
