"""What a model card says of its model: its name, its licence and its base models."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.errors import InputError
from attest.core.common.text import decode, shorten
from attest.core.formats.manifest import Manifest
from attest.core.inventory.cards import is_card
from attest.readers.report_file import ReportFile
from attest.readers.yaml_text import parse_yaml
from attest.sources.source import Source

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n(.*?)\r?\n---", re.DOTALL)
# Only a title of one word is a name. Others describe, as "Cross-Encoder for MS Marco" does.
_TITLE = re.compile(r"^# +(?:(?:Model Card for +)?([\w./-]+)[ \t\r]*$|.)", re.MULTILINE)
_MOST_NAMES = 50


class Card(NamedTuple):
    """The card's own word. What it does not say plainly is left out."""

    name: str | None = None
    licence: str | None = None
    base_models: tuple[str, ...] = ()
    text: str = ""


def read_card(model: Source, manifest: Manifest) -> Card:
    """The card at the top of a model, if it is there as it was hashed and can be read."""
    name = next((name for name in manifest.files if "/" not in name and is_card(name)), None)
    with suppress(InputError, KeyError):
        if name and sha256(data := model.read(name, limits.DESCRIPTION_BYTES)) == (
            manifest.files[name].sha256
        ):
            return _parse(decode(data, name))
    return Card()


def _parse(text: str) -> Card:
    block, said = _FRONT_MATTER.match(text), dict[str, object]()
    # Results, which can run to megabytes, are not needed.
    wanted = r"^(?:license|license_name|base_model|model_name) *:.*(?:\n(?:[ \t-].*|\r?$))*"
    if block and (lines := re.findall(wanted, block[1], re.MULTILINE)):
        found = parse_yaml(ReportFile(Path("README.md"), "\n".join(lines).encode()))
        said = dict(found) if isinstance(found, Mapping) else {}
    indexed = block and re.search(
        r"^model-index:\s*- name: *['\"]?([\w./-]+)['\"]?\s*$", block[1], re.MULTILINE
    )
    title = _TITLE.search(text, block.end() if block else 0)
    names = (*_texts(said.get("model_name")), indexed and indexed[1], title and title[1])
    licences = _texts(said.get("license"))
    if licences == ("other",):
        licences = _texts(said.get("license_name")) or licences
    name = next(filter(None, names), None)
    return Card(name, ", ".join(licences) or None, _texts(said.get("base_model")), text)


def _texts(value: object) -> tuple[str, ...]:
    values = value[:_MOST_NAMES] if isinstance(value, list) else [value]
    texts = (one.strip() for one in values if isinstance(one, str))
    return tuple(shorten(text, 200) for text in texts if text not in ("", "null"))
