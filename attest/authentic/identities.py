"""Which of the verifier's keyless entries apply to the signer that a certificate names."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from attest.core.common.errors import InputError
from attest.core.formats.identity import NamedSigner, Signer

# A scheme, a host and an owner, all written out.
_OWNED = r"[a-z][a-z0-9+.-]*://[^*/@\s]+/[^*/@\s]+/"


class _Pattern(Signer):
    """An entry in whose identity `*` stands for any text without `/` or `@`."""


def credential(named: NamedSigner) -> Signer:
    """A policy's keyless entry, as a signer to compare with."""
    pattern, repository = named.identity_pattern, named.repository
    if pattern is not None and not re.match(_OWNED, pattern):
        raise InputError(
            f"The policy's identity_pattern for {named.name!r} does not say whose it is.",
            "Write out the host and the owner, and put any * after them, as in "
            "https://github.com/OWNER/REPO/.github/workflows/release.yml@refs/tags/v*. "
            "It is no regular expression. List e-mail addresses one by one, as identity.",
        )
    if repository is not None and not re.fullmatch(_OWNED + r"[^*\s]*[^*/\s]", repository):
        raise InputError(
            f"The policy's repository for {named.name!r} is not one repository's URL.",
            "Write it as https://github.com/OWNER/REPO.",
        )
    kind = Signer if pattern is None else _Pattern
    return kind(identity=pattern or named.identity, issuer=named.issuer, repository=repository)


def weigh(signer: Signer, entries: Iterable[Signer]) -> Signer:
    """The signer with the roles of every entry that applies, and the most specific one's name."""
    named = [entry for entry in entries if entry.issuer == signer.issuer and _names(entry, signer)]
    pinned = {entry.repository for entry in named if entry.name and entry.repository}
    if pinned and signer.repository not in pinned:
        # An entry from --identity has no name and no repository. Drop it, or it would admit a
        # signer whom the policy trusts only in another repository.
        named = [entry for entry in named if entry.name or entry.repository]
    applying = [entry for entry in named if entry.repository in (None, signer.repository)]
    applying.sort(key=lambda entry: (isinstance(entry, _Pattern), entry.repository is None))
    name = next((entry.name for entry in applying if entry.name), None)
    roles = tuple(dict.fromkeys(role for entry in applying for role in entry.roles))
    retired = min(filter(None, (entry.retired for entry in applying)), default=None)
    return signer.model_copy(update={"name": name, "roles": roles, "retired": retired})


def _names(entry: Signer, signer: Signer) -> bool:
    if not isinstance(entry, _Pattern):
        return entry.identity == signer.identity
    only_stars = re.sub(r"[?\[]", r"[\g<0>]", entry.identity or "")
    wanted, found = (re.split("([/@])", text) for text in (only_stars, signer.identity or ""))
    return len(wanted) == len(found) and all(map(fnmatchcase, found, wanted))
