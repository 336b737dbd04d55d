"""Whom the verifier trusts, for what, and checking a bundle against that."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path

from attest.authentic import identities, public_keys
from attest.authentic.bundle import BAD_SIGNATURE, PAYLOAD_TYPE, Bundle, parse_bundle
from attest.core.common import limits
from attest.core.common.codes import Code
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.common.optional import needs
from attest.core.common.text import fold, shorten, some, utc
from attest.core.formats.identity import (
    NamedSigner,
    PolicySigners,
    Role,
    Signature,
    Signer,
    bare_digest,
)
from attest.core.formats.statement import NOT_A_PASSPORT
from attest.disk.paths import StrPath, as_path, beside
from attest.disk.reading import read_bytes

UNTRUSTED = Code(
    "signer-untrusted",
    "invalid",
    "The passport's signer is not one whom the verifier trusts to release.",
    "Pass the releaser's public key or identity, obtained from a source that you trust.",
)
REVOKED = Code(
    "revoked",
    "invalid",
    "The policy revokes the signing key or the passport. That holds at every stage.",
    "Use a release that is not revoked.",
)
RETIRED = Code(
    "key-retired",
    "invalid",
    "The signer is retired, and nothing shows that the signature is from before then.",
    "Consult the log that held it by then, or pass --tsa-root for its timestamp. Otherwise have "
    "it signed with a current key.",
)

# What a key or identity given as an argument may do. Sign-offs and waivers need the policy.
_ARGUMENT_ROLES: tuple[Role, ...] = ("release", "evidence", "planner")


@dataclass(frozen=True, kw_only=True)
class TrustOptions:
    """The verifier's arguments about trust."""

    keys: Sequence[public_keys.KeySource] = ()
    identities: Sequence[str] = ()
    issuers: Sequence[str] = ()
    trusted_root: StrPath | None = None
    tsa_roots: Sequence[StrPath] = ()
    # If any is given, the passport must come in a PDF that one of them sealed.
    sealed_by: Sequence[public_keys.KeySource] = ()

    @cached_property
    def key_texts(self) -> list[tuple[str, str]]:
        """The text and the name of each key. They are kept, since a pipe can be read only once."""
        return [public_keys.read_pem(key) for key in self.keys]


class Trust:
    """Whom the verifier trusts. It comes from arguments and the policy, never from a passport."""

    def __init__(
        self, options: TrustOptions, policy: PolicySigners, now: datetime | None = None
    ) -> None:
        self.options, self.now = options, now or datetime.now(UTC)
        # The trusted signers whose signatures have been checked.
        self.heard: set[Signer] = set()
        self._policy_path = policy.path
        self._signers: dict[Signer, Signer] = {}
        self._keys: dict[str, public_keys.PublicKey] = {}
        self.revoked_passports = policy.revoked.passports
        # These come first, so that each key is compared with them as it is registered.
        self.revoked_keys = {_fingerprint(policy, text) for text in policy.revoked.keys}
        self._prove_time: Callable[[Bundle], datetime] | None = None
        # When a log that is consulted first held a signature.
        self.logged_at: Callable[[Bundle], datetime | None] = lambda _: None
        if options.tsa_roots:
            with needs("--tsa-root", "timestamps"):
                from attest.authentic import timestamps
            self._prove_time = partial(
                timestamps.verify, roots=timestamps.load_roots(options.tsa_roots)
            )
        for named, credential in credentials(policy):
            self._grant(self._register(credential), named.roles, named.name, named.retired)
        for text, name in options.key_texts:
            self.add(public_keys.parse_public_key(text, name))
        given = [*options.identities, *options.issuers]
        if len(options.identities) != len(options.issuers) or not all(map(str.strip, given)):
            raise InputError(
                "--identity and --issuer go together, and neither may be empty.",
                "Give both: the same name at another issuer is somebody else.",
            )
        for identity, issuer in zip(options.identities, options.issuers, strict=True):
            self.add(Signer(identity=identity, issuer=issuer))

    def add(self, credential: public_keys.PublicKey | Signer) -> Signer:
        """Trust a key or identity as if it were given as an argument."""
        signer = self._register(credential)
        self._grant(signer, _ARGUMENT_ROLES)
        return self.weigh(signer)

    def _register(self, key: public_keys.PublicKey | Signer) -> Signer:
        if isinstance(key, Signer):
            return key
        fingerprint = public_keys.fingerprint(key)
        self._keys[fingerprint] = key
        # The DER digest is the fingerprint that other tools print.
        if public_keys.der_digest(key).hex() in self.revoked_keys:
            self.revoked_keys.add(fingerprint)
        return Signer(key=fingerprint)

    def _grant(
        self,
        credential: Signer,
        roles: Iterable[Role],
        name: str | None = None,
        retired: datetime | None = None,
    ) -> None:
        known = self._signers.get(credential, credential)
        if name and known.name and fold(name) != fold(known.name):
            raise InputError(
                f"{self._policy_path}: {known.name!r} and {name!r} share {credential.label}.",
                "Give each person a key of their own, so that nobody counts twice.",
            )
        merged = tuple(dict.fromkeys([*known.roles, *roles]))
        retired = min(filter(None, (known.retired, retired)), default=None)
        self._signers[credential] = known.model_copy(
            update={"name": known.name or name, "roles": merged, "retired": retired}
        )

    def has_role(self, role: Role) -> bool:
        """Whether anyone is trusted for this role."""
        return any(role in signer.roles for signer in self._signers.values())

    def weigh(self, credential: Signer) -> Signer:
        """The signer with the name and roles that this verifier gives it: none, if revoked."""
        if credential.identity is not None:
            return identities.weigh(credential, self._signers.values())
        known = self._signers.get(credential, credential)
        unheard = {"roles": (), "retired": None}
        return known.model_copy(update=unheard) if self.is_revoked(known) else known

    def is_revoked(self, signer: Signer) -> bool:
        """Whether the policy revokes this signer's key."""
        return signer.key in self.revoked_keys

    def check_not_revoked(self, passport_digest: str, model_digest: str) -> None:
        """Raise if the policy revokes the passport or its model."""
        if passport_digest in self.revoked_passports or model_digest in self.revoked_passports:
            raise NotAuthentic(REVOKED(f"The passport {passport_digest} is revoked."))

    def check(self, data: bytes, name: str) -> Signature:
        """Check a bundle. One from an unknown signer comes back with no roles, and unchecked."""
        bundle = parse_bundle(data, name)
        signature = self._by_key(bundle) if bundle.certificate is None else self._keyless(bundle)
        if bundle.payload_type != PAYLOAD_TYPE:
            found = shorten(bundle.payload_type, 80)
            raise NotAuthentic(
                NOT_A_PASSPORT(f"{name} is signed, but not a passport: its payload is {found!r}.")
            )
        if signature.signer.is_heard:
            self.heard.add(signature.signer)
        if retired := signature.signer.retired:
            proofs = signature.proven_time, self.logged_at(bundle), self.now
            if min(filter(None, proofs)) >= retired:
                return replace(signature, signer=signature.signer.model_copy(update={"roles": ()}))
        return signature

    def check_release(self, data: bytes, name: str, also: Role = "release") -> Signature:
        """Check a bundle, and raise unless its signer is trusted to release, or has `also`."""
        signature = self.check(data, name)
        signer = signature.signer
        if self.is_revoked(signer):
            raise NotAuthentic(REVOKED(f"The signature is by {signer.label}, which is revoked."))
        if signer.retired and not signer.roles:
            text = f"{signer.label} was retired on {utc(signer.retired)}, and no log or timestamp"
            raise NotAuthentic(RETIRED(f"{text} shows that it signed this before then."))
        if {"release", also}.isdisjoint(signer.roles):
            trusted = [known.label for known in self._signers.values() if "release" in known.roles]
            raise NotAuthentic(
                UNTRUSTED(
                    f"{name} names {signer.label} as its signer. "
                    f"The signature is not by anyone trusted to release: {some(trusted)}."
                )
            )
        return signature

    def check_component(self, data: bytes, name: str) -> Signature:
        """As `check_release`, for the passport of a system's component."""
        return self.check_release(data, name, "component")

    def _by_key(self, bundle: Bundle) -> Signature:
        for fingerprint, key in self._keys.items():
            named = bundle.hint in public_keys.hints(key)
            holds = public_keys.signature_holds(key, bundle.signature, bundle.signed_bytes)
            if named and holds:
                return self._timed(bundle, self.weigh(Signer(key=fingerprint)))
            if named or holds:
                part = "its statement or its signature" if named else "the hint that names its key"
                raise NotAuthentic(
                    BAD_SIGNATURE(f"{bundle.name} does not verify: {part} changed after signing.")
                )
        return claimed(bundle)

    def _timed(self, bundle: Bundle, signer: Signer) -> Signature:
        proven = self.proven_time(bundle) if signer.roles else None
        return Signature(bundle.payload, signer, proven, bool(bundle.timestamps) and not proven)

    def proven_time(self, bundle: Bundle) -> datetime | None:
        """When a chosen authority saw the signature. None without a timestamp or such a root."""
        return self._prove_time(bundle) if bundle.timestamps and self._prove_time else None

    def _keyless(self, bundle: Bundle) -> Signature:
        with needs("A keyless signature", "keyless"):
            from attest.authentic import keyless
        signer = self.weigh(keyless.claimed_signer(bundle))
        if not signer.roles:
            return Signature(bundle.payload, signer)
        root = self.options.trusted_root
        proven = keyless.verify(bundle, signer, None if root is None else as_path(root, "the root"))
        return Signature(bundle.payload, signer, proven)

    def has_signers(self) -> bool:
        """Whether the verifier named anyone at all."""
        return bool(self._signers)


def claimed(bundle: Bundle) -> Signature:
    """What a bundle says of itself. Nothing is checked."""
    if bundle.certificate is None:
        return Signature(bundle.payload, Signer(key=shorten(bundle.hint or "", 64)))
    with needs("A keyless signature", "keyless"):
        from attest.authentic import keyless
    return Signature(bundle.payload, keyless.claimed_signer(bundle))


def unchecked(data: bytes, name: str) -> Signature:
    """Read a bundle without checking its signature. Its signer gets no roles."""
    return claimed(parse_bundle(data, name))


def credentials(
    policy: PolicySigners,
) -> Iterator[tuple[NamedSigner, public_keys.PublicKey | Signer]]:
    """Each signer that a policy names, with its key or its identity."""
    for named in policy.named:
        if named.key is not None:
            yield named, key_in_policy(policy, named.key)
        else:
            yield named, identities.credential(named)


def key_in_policy(policy: PolicySigners, text: str) -> public_keys.PublicKey:
    """The key that a policy gives as PEM, or by a path from its own folder."""
    if "-----BEGIN" in text:
        return public_keys.parse_public_key(text, f"A key in {policy.path}")
    if text not in policy.keys:
        if not policy.names_files:
            cause = f"The report lacks the key {shorten(text, 120)}, which its policy names."
            raise InputError(cause, "Use the PDF as `attest report` wrote it.")
        key = _load_public_key(beside(policy.path, text))
        policy.keys[text] = public_keys.public_pem(key).decode()
    return public_keys.parse_public_key(policy.keys[text], shorten(text, 120))


def _fingerprint(policy: PolicySigners, text: str) -> str:
    bare = str(bare_digest(text))
    if re.fullmatch("[0-9a-f]{64}", bare):
        return bare
    return public_keys.fingerprint(key_in_policy(policy, text))


def _load_public_key(path: Path) -> public_keys.PublicKey:
    """A key that a policy names. It is a regular file, so that it cannot keep a gate waiting."""
    if public_keys.scheme_of(path):
        return public_keys.parse_public_key(*public_keys.read_pem(path))
    text = public_keys.pem_text(read_bytes(path, limits.KEY_BYTES), str(path))
    return public_keys.parse_public_key(text, str(path))
