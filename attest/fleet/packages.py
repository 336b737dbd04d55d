"""Names and versions of packages, compared as people and tools write them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from packageurl import PackageURL, unquote

from attest.core.common.errors import InputError
from attest.core.common.text import shorten

_WANTED = re.compile(r"(@?\w[\w.+/:-]*)(?:\s*==\s*(\w[\w.+:~!-]*))?")
# In package URLs of these types, the namespace is a vendor and not a part of the name.
_DISTROS = ("deb", "rpm", "apk", "alpm")
_EXACT = re.compile(r"\d[\w.+~:!-]*(?<!\.x)")
# What may surround a name that was copied out of a sentence.
PUNCTUATION = " \t\r\n.,;:!?()[]<>'\"`\u2018\u2019\u201c\u201d\u00a0\u200b"


class Package(NamedTuple):
    """A package's name and version, as a report or the user wrote them."""

    name: str
    version: str | None
    # Whether it is what a bill of materials describes, and not one of the packages that it lists.
    is_subject: bool = False

    @property
    def is_exact(self) -> bool:
        """Whether it has one version, and not a range or a word such as NOASSERTION."""
        return _EXACT.fullmatch(_plain_version(self.version or "")) is not None

    def __str__(self) -> str:
        return f"{self.name} {self.version or '(no version)'}"


def from_purl(text: str) -> list[Package]:
    """The package in a package URL, then its `upstream` if it has one. Empty for other text."""
    address, _, query = text.partition("#")[0].partition("?")
    if not address.lower().startswith("pkg:"):
        return []
    # The library refuses a whole URL over one malformed qualifier, and only this one matters.
    upstream = "&".join(pair for pair in query.split("&") if pair.startswith("upstream="))
    try:
        # Normalising would respell the names, which answers show as the report has them.
        purl = PackageURL.from_string(f"pkg:{address[4:]}?{upstream}", normalize_purl=False)
    except ValueError:
        return []
    has_group = purl.namespace and purl.type not in _DISTROS
    name = unquote(f"{purl.namespace}/{purl.name}" if has_group else purl.name)
    built_from = purl.qualifiers.get("upstream", "").partition("@")[0]
    version = unquote(purl.version) if purl.version else None
    return [Package(known_as, version) for known_as in (name, built_from) if known_as]


def parse_package(text: str) -> Package:
    """The package that a value of --package asks for."""
    bare = text.strip(PUNCTUATION)
    if purl := from_purl(bare):
        bare = "==".join(filter(None, (purl[0].name, purl[0].version)))
    if bare.lower().startswith("pkg:") or not (found := _WANTED.fullmatch(bare)):
        raise InputError(
            f"--package {shorten(text, 80)!r} is not NAME, NAME==VERSION or a package URL.",
            "Give one name, with an exact version or none. Repeat --package for more.",
        )
    return Package(found[1], found[2])


def _plain_name(name: str) -> str:
    """A name as PyPI compares it. Tools join a group to a name with a colon or a slash."""
    return name.strip().casefold().replace("_", "-").replace(".", "-").replace(":", "/")


def _plain_version(version: str) -> str:
    bare = re.sub(r"^=*\s*(\d+:)?v?", "", version.strip().casefold())
    return re.sub(r"^([\d.]+?)(?:\.0)+(?=$|[+~-])", r"\1", bare)


def with_name(wanted: Package, packages: Iterable[Package]) -> Iterator[Package]:
    """The packages that have the wanted name, with or without a group before it."""
    ending = "/" + _plain_name(wanted.name)
    return (package for package in packages if ("/" + _plain_name(package.name)).endswith(ending))


def with_similar_name(wanted: Package, packages: Iterable[Package]) -> Iterator[Package]:
    """The packages that have the wanted name, or may be it with its group left out."""
    return (
        package
        for package in packages
        if any(with_name(wanted, [package])) or any(with_name(package, [wanted]))
    )


def is_build_of(wanted: str, version: str) -> bool:
    """Whether `version` is `wanted` or a build of it, as 2.1.0+cu121 and 2.1-r3 are of 2.1."""
    return bool(re.match(re.escape(_plain_version(wanted)) + "($|[+~-])", _plain_version(version)))


def is_among(listed: Package, examined: Iterable[Package]) -> bool:
    """Whether a scan examined this package: in this version, if the list gives an exact one."""
    return any(
        not listed.is_exact or is_build_of(package.version or "", listed.version or "")
        for package in with_similar_name(listed, examined)
    )
