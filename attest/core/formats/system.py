"""What is signed about a system: its components, and the models that it calls through an API."""

from typing import Annotated

from pydantic import AfterValidator

from attest.core.common.base import Digest, Frozen, Text, added, sha256
from attest.core.common.canonical import canonical
from attest.core.formats.exclusions import PASSPORT_FOLDER


def _plain_path(path: str) -> str:
    if "\0" in path or not {"", ".", ".."}.isdisjoint(path.replace("\\", "/").split("/")):
        raise ValueError("it is not a plain path below a folder")
    return path


_Path = Annotated[str, AfterValidator(_plain_path)]


class Component(Frozen):
    """A release with a passport of its own, on which a system depends."""

    name: Text
    role: Text
    passport: Digest
    model: Digest
    # The digest of the files that decide how it behaves. A run on the system is tied to it.
    deciding: Digest
    # The attachment that holds its passport as it was when the system was signed.
    attachment: Digest
    # Its folder or file in the system. One without a path lives elsewhere.
    path: _Path | None = added(None)
    # Where one that lives elsewhere lay at signing, from the folder that holds the system.
    beside: _Path | None = added(None)


class Hosted(Frozen):
    """A model behind an API. Nobody outside its provider can check its weights."""

    #: Who serves it.
    provider: Text
    #: The model's name there.
    name: Text
    #: Its dated or numbered version. A moving alias, such as `latest`, is refused.
    version: Text
    #: What it does in the system.
    role: Text | None = added(None)

    @property
    def label(self) -> str:
        """The model as a policy names it."""
        return f"{self.provider}/{self.name}@{self.version}"

    @property
    def digest(self) -> str:
        """What stands for its weights."""
        return sha256(canonical([self.provider, self.name, self.version]))


def passport_path(path: str, shape: str) -> str:
    """Where the passport of the folder or file at this path lies."""
    return f"{path}{'/' if shape == 'folder' else '.'}{PASSPORT_FOLDER}"


def path_in_system(path: str, shape: str, name: str) -> str:
    """The system's name for one file of the component at this path."""
    return f"{path}/{name}" if shape == "folder" else path
