"""Taking attachments out of a PDF. The pages are not read."""

import io
import logging
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from attest.core.common import limits
from attest.core.common.errors import AttestError, InputError
from attest.core.common.optional import needs

_MOST_NODES = 1_000
_AS_WRITTEN = "Use the PDF as `attest report` wrote it. Printing or re-saving can drop attachments."


class Pdf:
    """A PDF in memory, so that its seal is checked on the bytes that the passport came from."""

    def __init__(self, data: bytes, label: str) -> None:
        self.data, self._label = data, label
        self._root: Any = None

    def attachment(self, name: str) -> bytes:
        """The one attachment that has this name."""
        label = self._label
        with self._reading() as root:
            found = [
                specification
                for key, specification in _attachments(root)
                if name in (key, specification.get("/UF"), specification.get("/F"))
            ]
            if len(found) != 1:
                raise InputError(f"{label} has {len(found)} attachments named {name}.", _AS_WRITTEN)
            return _expand(found[0], f"The attachment of {label}", limits.ARCHIVE_BYTES)

    def described(self, opening: str) -> list[tuple[str, bytes]]:
        """The attachments whose description opens so, each with the rest of its description."""
        found, room, label = [], limits.ARCHIVE_BYTES, self._label
        with self._reading() as root:
            for _, specification in _attachments(root):
                said = str(specification["/Desc"]) if "/Desc" in specification else ""
                if said.startswith(opening):
                    data = _expand(specification, f"What else is attached to {label}", room)
                    found.append((said.removeprefix(opening), data))
                    room -= len(data)
                    limits.check_count(label, len(found), limits.EVIDENCE_FILES, "originals")
        return found

    def mentions_field(self, name: str) -> bool:
        """Whether a form field of this name is, or ever was, in the file."""
        # Saving again can compress the name, and a later revision can unlink the field.
        if name.encode() in self.data:
            return True
        with self._reading() as root:
            form = root["/AcroForm"] if "/AcroForm" in root else {}
            fields = [ref.get_object() for ref in (form["/Fields"] if "/Fields" in form else ())]
            return any("/T" in field and field["/T"] == name for field in fields)

    @contextmanager
    def _reading(self) -> Iterator[Any]:
        with needs("Reading a PDF", "pdf"):
            import pypdf

        try:
            with pypdf.apply_configuration(maximum_declared_stream_length=limits.PDF_BYTES):
                if self._root is None:
                    logging.getLogger("pypdf").addHandler(logging.NullHandler())
                    self._root = pypdf.PdfReader(io.BytesIO(self.data)).root_object
                yield self._root
        except AttestError:
            raise
        except Exception as error:  # pypdf raises all sorts on a damaged file.
            text = f"{self._label} cannot be read as a PDF: {error}."
            raise InputError(text, _AS_WRITTEN) from None


def _attachments(root: Any) -> Iterator[tuple[Any, Any]]:
    names = root.get("/Names")
    tree = names.get_object().get("/EmbeddedFiles") if names else None
    pending = [tree] if tree else []
    for _ in range(_MOST_NODES):
        if not pending:
            return
        node = pending.pop().get_object()
        pending += node["/Kids"] if "/Kids" in node else []
        pairs = node["/Names"] if "/Names" in node else []
        for label, specification in zip(pairs[::2], pairs[1::2], strict=True):
            yield label, specification.get_object()
    raise ValueError("its list of attachments does not end")


def _expand(specification: Any, label: str, limit: int) -> bytes:
    """Inflate the stream here, where the limit on its size is ours."""
    stream = specification["/EF"]["/F"].get_object()
    data: bytes = stream._data
    filters = stream["/Filter"] if "/Filter" in stream else []
    if filters in ("/FlateDecode", ["/FlateDecode"]):
        data = zlib.decompressobj().decompress(data, limit + 1)
    elif filters:
        raise ValueError(f"its attachment is packed with {filters}")
    limits.check_size(label, len(data), limit)
    return data
