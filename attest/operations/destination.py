"""What the name given to `--out` asks for, and the places where a report must not land."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Literal, NoReturn

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.formats.exclusions import PASSPORT_FOLDER, SIDE_FOLDER_PREFIX, Exclusions
from attest.core.formats.manifest import Manifest
from attest.disk.passport_layout import BUNDLE
from attest.disk.paths import as_path, inside, os_errors
from attest.disk.reading import read_bytes
from attest.disk.writing import check_replaceable, holds
from attest.operations.verify import VerifyRequest
from attest.passports.audit import Audit
from attest.passports.locating import locate
from attest.passports.opening import read_exactly
from attest.sources.archive import ATTACHMENT_NAME
from attest.sources.pdf import Pdf

Format = Literal["pdf", "html", "markdown", "cyclonedx", "json"]
_ENDINGS: dict[str, Format] = {
    ".pdf": "pdf",
    ".html": "html",
    ".md": "markdown",
    ".cdx.json": "cyclonedx",
    ".json": "json",
}
_SIGNATURE = "<!-- written by attest report -->"
# What tells an earlier report from somebody's own file. A PDF is told by its attachment.
_MARKS = {
    "html": f'<meta name="generator" content="attest |{_SIGNATURE}',
    "markdown": f"is not signed: check the passport with `attest verify`|{_SIGNATURE}",
    "cyclonedx": '"name": "attest:decision"',
    "json": r'\A\{\n  "format": "urn:attest:report:',
}


def format_of(out: Path) -> Format:
    """The format that a file's name asks for."""
    for ending, form in _ENDINGS.items():
        if out.name.lower().endswith(ending):
            return form
    raise InputError(
        f"The name {out} does not say which format to write.",
        f"End it in one of {', '.join(_ENDINGS)}.",
    )


def marked(text: str, form: Format) -> bytes:
    """A page that the next run knows for a report, whatever template made it."""
    return (text if re.search(_MARKS[form], text) else f"{text}\n{_SIGNATURE}\n").encode()


def _is_report(path: Path) -> bool:
    if (form := format_of(path)) != "pdf":
        return holds(_MARKS[form].encode(), path)
    try:
        return bool(Pdf(read_bytes(path, limits.PDF_BYTES), str(path)).attachment(ATTACHMENT_NAME))
    except InputError:
        return False


def check_before(out: Path, request: VerifyRequest) -> None:
    """What can be told without reading the weights."""
    with os_errors("write", out):
        if request.model is None and request.passport is None:
            return
        passport = locate(request.model, request.passport)
        if inside(out, passport.parent if passport.name == BUNDLE else passport) is not None:
            _refuse(out, "the passport")
        for given in (request.policy, request.trusted_root, request.parent):
            if given and inside(out, as_path(given, "an option")) is not None:
                _refuse(out, os.fspath(given))
        if request.model is not None:
            name = inside(out, as_path(request.model, "the model"))
            if name == "." or (
                name and not _left_out(name, read_exactly(passport).passport.manifest)
            ):
                _refuse(out, "the model")
    check_replaceable(out, "a report that attest wrote", _is_report)


def check_after(out: Path, request: VerifyRequest, audited: Audit) -> None:
    """With the list of signed files: links out of the model, and a model that was not named."""
    manifest = audited.passport.manifest
    with os_errors("write", out):
        for root in _roots(request, audited):
            for folder in {PurePosixPath(name).parent for name in manifest.files} | {Path()}:
                name = inside(out, root / folder)
                if name and not _left_out((folder / name).as_posix(), manifest):
                    _refuse(out, "the model")
            if out.exists() and any(_same(out, root / name) for name in manifest.files):
                _refuse(out, "the model")


def _roots(request: VerifyRequest, audited: Audit) -> Iterator[Path]:
    manifest, passport = (
        audited.passport.manifest,
        audited.source.path and audited.source.path.absolute(),
    )
    if manifest.shape == "file":
        return
    if request.model is not None:
        yield Path(request.model)
    elif (
        passport
        and passport.name == PASSPORT_FOLDER
        and all((passport.parent / name).exists() for name in manifest.files)
    ):
        yield passport.parent


def _same(one: Path, other: Path) -> bool:
    return other.exists() and one.samefile(other)


def _left_out(name: str, manifest: Manifest) -> bool:
    if name.startswith((f"{PASSPORT_FOLDER}/", SIDE_FOLDER_PREFIX)):
        return False
    return Exclusions(manifest.exclusions).leaves_out(name)


def _refuse(out: Path, what: str) -> NoReturn:
    raise InputError(
        f"Writing {out} would change {what}, and the next verification would fail.",
        "Give --out a place outside the model and its passport.",
    )
