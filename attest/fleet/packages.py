"""The package that a package URL or a value of --package names."""

import re

from packageurl import PackageURL, unquote

from attest.core.common.errors import InputError
from attest.core.common.packages import Package
from attest.core.common.text import shorten

_WANTED = re.compile(r"(@?\w[\w.+/:-]*)(?:\s*==\s*(\w[\w.+:~!-]*))?")
# In package URLs of these types, the namespace is a vendor and not a part of the name.
_DISTROS = ("deb", "rpm", "apk", "alpm")
# What may surround a name that was copied out of a sentence.
PUNCTUATION = " \t\r\n.,;:!?()[]<>'\"`\u2018\u2019\u201c\u201d\u00a0\u200b"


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
