"""XML, streamed. A document type is refused, and with it every entity and outside reference."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO
from xml.etree.ElementTree import Element, ParseError

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.optional import needs
from attest.core.common.text import as_text
from attest.disk.paths import os_errors
from attest.readers.report_file import ReportFile

#: A report in XML
MOST_BYTES = 256 * 1024 * 1024
#: Elements in XML
MOST_ELEMENTS = 2_000_000
#: Levels of nesting in XML
MOST_DEPTH = 100
#: One XML tag with its attributes, or what lies between two tags
MOST_STRETCH = 64 * limits.MIB

_ROOT = re.compile(
    r"(?:\s|<\?.*?\?>|<!--.*?-->)*+<(?:!DOCTYPE\s+)?(?:[\w.-]+:)?([\w.-]+)", re.DOTALL
)


@dataclass
class _Pieces:
    """Text for the parser, which reads an unfinished tag from its start again with every piece.

    Large pieces, and a limit on how many may pass without a tag, keep the time linear.
    """

    text: TextIO
    name: str
    since_tag: int = 0

    def read(self, _size: int) -> str:
        limits.check_size(f"A tag or a text in {self.name}", self.since_tag, MOST_STRETCH)
        piece = self.text.read(limits.MIB)
        self.since_tag += len(piece)
        return piece


def root_name(source: ReportFile) -> str | None:
    """The root element's name without its prefix, from the head alone. None if it is not XML."""
    found = _ROOT.match(source.head_text)
    return found[1] if found else None


def local_name(element: Element) -> str:
    """An element's tag without its namespace."""
    return element.tag.rpartition("}")[2]


def closed_elements(source: ReportFile) -> Iterator[tuple[Element, list[Element]]]:
    """Each element as it ends, with those around it, outermost first. The root comes last.

    Call `clear()` on one that you have done with, to keep memory flat.
    """
    with needs(f"Reading {source.name}", "xml"):
        from defusedxml import DefusedXmlException
        from defusedxml.ElementTree import iterparse

    limits.check_size(source.name, source.size, MOST_BYTES)
    around: list[Element] = []
    count = 0
    try:
        with source.open() as raw, os_errors("read", source.path):
            # As text, since editors and shells re-encode a file and leave its declaration alone.
            pieces = _Pieces(as_text(raw, source.head), source.name)
            for event, element in iterparse(pieces, ("start", "end"), forbid_dtd=True):
                pieces.since_tag = 0
                if event == "start":
                    around.append(element)
                    count += 1
                    limits.check_count(source.name, count, MOST_ELEMENTS, "XML elements")
                    limits.check_count(source.name, len(around), MOST_DEPTH, "nested XML elements")
                else:
                    yield around.pop(), around
    except UnicodeError:
        raise InputError(f"{source.name} is not valid text.", "Save it as UTF-8.") from None
    except DefusedXmlException:
        raise InputError(
            f"{source.name} declares a document type, which can define entities and refer to "
            "other files.",
            "Remove its <!DOCTYPE ...>, or have the tool write the file again.",
        ) from None
    except ParseError as error:
        raise InputError(
            f"{source.name} is not valid XML: {error}.",
            "If it was cut short or edited, have the tool write it again.",
        ) from None


def parse_xml(source: ReportFile) -> Element:
    """The root element with its whole tree, within the same limits."""
    [root] = [element for element, around in closed_elements(source) if not around]
    return root
