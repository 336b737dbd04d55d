"""Reading `policy.toml` and other settings files."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.errors import InputError
from attest.core.common.parsing import parse_toml
from attest.core.common.text import decode
from attest.core.evidence.policy import Policy, read_policy
from attest.core.evidence.registry import KINDS
from attest.core.formats.identity import PolicySigners
from attest.disk.paths import StrPath, as_path
from attest.disk.reading import read_bytes

BUILT_IN = "builtin"


@dataclass(frozen=True)
class PolicyFile:
    """A policy with where it came from."""

    policy: Policy
    digest: str
    path: Path | None
    text: bytes = b""
    # These two are as in `PolicySigners`.
    keys: dict[str, str] = field(default_factory=dict)
    names_files: bool = True

    @property
    def signers(self) -> PolicySigners:
        """The part of the policy that decides what is authentic."""
        policy, path = self.policy, str(self.path) if self.path else None
        return PolicySigners(policy.signers, policy.revoked, path, self.keys, self.names_files)


def read_toml(path: Path) -> tuple[dict[str, Any], bytes]:
    """A settings file as a table, and its bytes."""
    data = read_bytes(path, limits.SETTINGS_BYTES)
    return _table(data, path), data


def _table(data: bytes, path: Path) -> dict[str, Any]:
    text = decode(data, str(path))
    if not text.strip():  # What a failed download leaves must not pass for the default policy.
        raise InputError(f"{path} is empty.", "Save or fetch it again, or do not pass it.")
    return parse_toml(text, str(path))


def may_be_policy(path: Path) -> bool:
    """Whether a file is there and is not plainly another tool's. A broken one may be ours."""
    if not path.is_file():
        return False
    try:
        table = parse_toml(decode(read_bytes(path, limits.SETTINGS_BYTES), str(path)), str(path))
    except InputError:
        return True
    return not table.keys().isdisjoint({*Policy.model_fields, *KINDS})


def load_policy(path: StrPath | None) -> PolicyFile:
    """The policy in a file, or the default one for None and for the word `builtin`."""
    if path in (None, BUILT_IN):
        return PolicyFile(Policy(), sha256(b""), None)
    path = as_path(path, "the policy")
    return parse_policy(read_bytes(path, limits.SETTINGS_BYTES), path)


def parse_policy(data: bytes, path: Path) -> PolicyFile:
    """The policy in a file's bytes."""
    return PolicyFile(read_policy(_table(data, path), str(path)), sha256(data), path, data)
