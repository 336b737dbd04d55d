"""Reading `policy.toml` and other settings files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.errors import InputError
from attest.core.common.parsing import parse_toml
from attest.core.common.text import decode
from attest.core.evidence.policy import Policy, read_policy
from attest.core.formats.identity import PolicySigners
from attest.disk.paths import StrPath, as_path
from attest.disk.reading import read_bytes


@dataclass(frozen=True)
class PolicyFile:
    """A policy with where it came from."""

    policy: Policy
    digest: str
    path: Path | None

    @property
    def signers(self) -> PolicySigners:
        """The part of the policy that decides what is authentic."""
        return PolicySigners(
            self.policy.signers, self.policy.revoked, str(self.path) if self.path else None
        )


def read_toml(path: Path) -> tuple[dict[str, Any], bytes]:
    """A settings file as a table, and its bytes."""
    data = read_bytes(path, limits.SETTINGS_BYTES)
    text = decode(data, str(path))
    if not text.strip():  # What a failed download leaves must not pass for the default policy.
        raise InputError(f"{path} is empty.", "Save or fetch it again, or do not pass it.")
    return parse_toml(text, str(path)), data


def load_policy(path: StrPath | None) -> PolicyFile:
    """The policy in a file, or the default one."""
    if path is None:
        return PolicyFile(Policy(), sha256(b""), None)
    path = as_path(path, "the policy")
    table, data = read_toml(path)
    return PolicyFile(read_policy(table, str(path)), sha256(data), path)
