"""Chat templates, in files of their own or in configuration. They are parsed, never rendered."""

import re
from typing import IO

from attest.core.common.text import as_text
from attest.scanning.examiner import Seen
from attest.scanning.formats import documents, template_reach
from attest.scanning.formats.messages import suffix

LONGEST = 1_000_000
CANARY = "{{ messages.__class__ }}"
_SUFFIXES = (".jinja", ".jinja2", ".j2")
_KEYS = re.compile(rb'chat_template\w*"\s*:\s*["\[{]')


def claims(name: str, head: bytes) -> bool:
    return suffix(name) in (*_SUFFIXES, ".json") or "chat_template" in name.lower()


def examine(name: str, stream: IO[bytes], seen: Seen) -> None:
    if suffix(name) == ".json":
        for entry in documents.objects(documents.load(name, stream, _KEYS, seen)):
            for key, value in entry.pairs:
                for text in documents.texts(value) if "chat_template" in key else ():
                    judge(text, seen)
    elif suffix(name) in (*_SUFFIXES, "", ".txt", ".tmpl"):
        head = stream.read(4)
        stream.seek(0)
        reader = as_text(stream, head, "replace")
        judge(reader.read(LONGEST + 1), seen)
        reader.detach()


def judge(text: str, seen: Seen) -> None:
    if len(text) > LONGEST:
        seen.unread.append(f"has a chat template of more than {LONGEST:,} characters")
    elif "{" in text:
        template_reach.judge(text, seen)


def canaries() -> dict[str, bytes]:
    return {
        "chat_template.jinja": CANARY.encode(),
        "tokenizer_config.json": b'{"chat_template": "%b"}' % CANARY.encode(),
    }
