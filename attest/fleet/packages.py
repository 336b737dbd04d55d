"""Names and versions of packages, compared as people and tools write them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from attest.core.common.errors import InputError
from attest.core.common.text import shorten

_WANTED = re.compile(r"(@?\w[\w.+/:-]*)(?:\s*==\s*(\w[\w.+:~!-]*))?")
_PURL = re.compile(r"pkg:/*([\w.+-]+)/([^?#]+?)(?:(?<!/)@([^?#/]+))?(?:\?([^#]*))?(?:#.*)?", re.I)
# Their namespace is a vendor, and no part of a package's name.
_DISTROS = ("deb", "rpm", "apk", "alpm")
_EXACT = re.compile(r"\d[\w.+~:!-]*(?<!\.x)")
# What comes along when a name is copied out of a sentence.
AROUND = " \t\r\n.,;:!?()[]<>'\"`\u2018\u2019\u201c\u201d\u00a0\u200b"


class Package(NamedTuple):
    name: str
    version: str | None
    # What a bill of materials is about. Naming that does not make it a list of packages.
    is_subject: bool = False

    @property
    def is_exact(self) -> bool:
        """Whether it has one version, and not a range or a word such as NOASSERTION."""
        return _EXACT.fullmatch(_version(self.version or "")) is not None

    def __str__(self) -> str:
        return f"{self.name} {self.version or '(no version)'}"


def in_purl(text: str) -> list[Package]:
    """The package that a package URL names, then the one that it was built from, if it says."""
    if not (found := _PURL.fullmatch(text)):
        return []
    name = found[2].rpartition("/")[2] if found[1].lower() in _DISTROS else found[2]
    sources = re.findall(r"(?:^|&)upstream=([^&@]+)", _unquote(found[4] or ""))
    version = _unquote(found[3] or "") or None
    return [Package(one, version) for one in (_unquote(name), *sources)]


def _unquote(text: str) -> str:
    return re.sub(r"%([0-7][0-9a-fA-F])", lambda code: chr(int(code[1], 16)), text)


def parse_package(text: str) -> Package:
    bare = text.strip(AROUND)
    if purl := in_purl(bare):
        bare = "==".join(filter(None, (purl[0].name, purl[0].version)))
    if bare.lower().startswith("pkg:") or not (found := _WANTED.fullmatch(bare)):
        raise InputError(
            f"--package {shorten(text, 80)!r} is not NAME, NAME==VERSION or a package URL.",
            "Give one name, with an exact version or none. Repeat --package for more.",
        )
    return Package(found[1], found[2])


def _name(name: str) -> str:
    """As PyPI compares names. Tools join a group to a name with a colon or with a slash."""
    return name.strip().casefold().replace("_", "-").replace(".", "-").replace(":", "/")


def _version(version: str) -> str:
    bare = re.sub(r"^=*\s*(\d+:)?v?", "", version.strip().casefold())
    return re.sub(r"^([\d.]+?)(?:\.0)+(?=$|[+~-])", r"\1", bare)


def called(wanted: Package, packages: Iterable[Package]) -> Iterator[Package]:
    ending = "/" + _name(wanted.name)
    return (one for one in packages if ("/" + _name(one.name)).endswith(ending))


def akin(wanted: Package, packages: Iterable[Package]) -> Iterator[Package]:
    """Those with its name, and those that may be it with its group left out."""
    return (one for one in packages if any(called(wanted, [one])) or any(called(one, [wanted])))


def is_build_of(wanted: str, version: str) -> bool:
    """2.1.0+cu121 and 2.1-r3 are builds of 2.1."""
    return bool(re.match(re.escape(_version(wanted)) + "($|[+~-])", _version(version)))


def is_among(listed: Package, examined: Iterable[Package]) -> bool:
    return any(
        not listed.is_exact or is_build_of(one.version or "", listed.version or "")
        for one in akin(listed, examined)
    )
