"""Reading `policy.toml` and other settings files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.errors import InputError
from attest.core.common.parsing import parse_toml
from attest.core.common.text import decode
from attest.core.evidence.policy import Policy
from attest.core.evidence.policy_tables import read_policy
from attest.disk.paths import StrPath, as_path
from attest.disk.reading import read_bytes


@dataclass(frozen=True)
class PolicyFile:
    """A policy with where it came from."""

    policy: Policy
    digest: str
    path: Path | None


def read_toml(path: Path) -> tuple[dict[str, Any], bytes]:
    data = read_bytes(path, limits.SETTINGS_BYTES)
    text = decode(data, str(path))
    if not text.strip():  # What a failed download leaves must not pass for the default policy.
        raise InputError(f"{path} is empty.", "Save or fetch it again, or do not pass it.")
    return parse_toml(text, str(path)), data


def load_policy(path: StrPath | None) -> PolicyFile:
    if path is None:
        return PolicyFile(Policy(), sha256(b""), None)
    path = as_path(path, "the policy")
    table, data = read_toml(path)
    return PolicyFile(read_policy(table, str(path)), sha256(data), path)


def beside(settings: Path | None, written: str) -> Path:
    """A path written in a settings file, which may have been saved on Windows."""
    folder = settings.parent if settings else Path()
    path = folder / as_path(written, f"a file in {settings}")
    if "\\" in written and not path.exists():
        return folder / written.replace("\\", "/")
    return path
