"""pyHanko's reader, made quick enough for a tagged PDF."""

import io
from typing import Any

from pyhanko.pdf_utils import generic
from pyhanko.pdf_utils.reader import PdfFileReader


class Reader(PdfFileReader):
    """pyHanko reads an object stream's index anew for each object in it. WeasyPrint puts
    thousands in one, so comparing two revisions would take minutes."""

    def __init__(self, pdf: bytes) -> None:
        self._unpacked: dict[int, tuple[bytes, int, list[bytes]]] = {}
        super().__init__(io.BytesIO(pdf), strict=True)

    def _get_object_from_stream(self, idnum: int, stmnum: int, idx: int) -> Any:
        if stmnum not in self._unpacked:
            stream: Any = generic.Reference(stmnum, 0, self).get_object()
            data, first = stream.data, stream["/First"]
            self._unpacked[stmnum] = data, first, data[:first].split()[: 2 * stream["/N"]]
        data, first, index = self._unpacked[stmnum]
        number, offset = map(int, index[2 * idx : 2 * idx + 2])
        source = io.BytesIO(data)
        source.seek(first + offset)
        found = generic.read_object(source, generic.Reference(idnum, 0, self))
        if number != idnum or isinstance(found, generic.StreamObject | generic.IndirectObject):
            raise ValueError("an object stream is malformed")
        return found
