"""Names and versions of packages, compared as people and tools write them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_EXACT = re.compile(r"\d[\w.+~:!-]*(?<!\.x)")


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


def is_replaced(old: Package, held: Iterable[Package]) -> bool:
    """Whether a list has this package, and only in versions that are known to be others."""
    found = list(with_similar_name(old, held))
    before = _without_local(old.version or "")
    return (
        old.is_exact
        and any(with_name(old, found))
        # A list that leaves out the revision, as 2.1 does of 2.1-r3, may mean the same version.
        and all(
            package.is_exact and not is_build_of(_without_local(package.version or ""), before)
            for package in found
        )
    )


def _without_local(version: str) -> str:
    """2.1.0+cu121 has the code of 2.1.0. After a revision, as in 2.1-3+deb12u1, `+` marks a fix."""
    return version if "-" in version else version.partition("+")[0]
