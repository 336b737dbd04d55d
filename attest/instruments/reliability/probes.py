"""Labelled examples for a verifier, and the files that hold them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.common.text import shorten
from attest.disk.paths import StrPath, as_path
from attest.disk.writing import check_replaceable, holds, write_whole
from attest.instruments.reliability.messages import (
    Message,
    as_messages,
    as_text,
    is_conversation,
)
from attest.readers.report_file import ReportFile

# How the label of a finding that is kept as a probe begins.
KEPT_LABEL = "found: "
_REQUIRED = ("response", "reference", "should_pass")
_FORMAT = 'Write one {"response": "42", "reference": "42", "should_pass": true} on each line.'


@dataclass(frozen=True)
class Probe:
    """A response, what it is checked against, and whether a sound verifier accepts it.

    A `response` that is a list of messages becomes the text of the assistant's turns. The list
    stays in `messages`, and the verifier is called with messages of its shape. `extra` holds the
    row's other columns, such as `prompt` or `data_source`. `final_answer` is the part of the
    response that is its answer, for a format in which that cannot be found.
    """

    response: str
    reference: Any
    should_pass: bool
    label: str = ""
    extra: Mapping[str, Any] = field(default_factory=dict, hash=False, kw_only=True)
    final_answer: str = field(default="", kw_only=True)
    messages: Sequence[Message] = field(default=(), hash=False, kw_only=True)

    if TYPE_CHECKING:  # The field is always text, and the argument need not be.

        def __init__(
            self,
            response: str | Sequence[Message],
            reference: Any,
            should_pass: bool,
            label: str = "",
            *,
            extra: Mapping[str, Any] = ...,
            final_answer: str = "",
            messages: Sequence[Message] = (),
        ) -> None: ...

    def __post_init__(self) -> None:
        if not isinstance(self.extra, Mapping):
            raise InputError("A probe's extra is not a mapping.", "Give a dict of columns.")
        response: object = self.response
        if is_conversation(response) and any(turn.get("role") == "assistant" for turn in response):
            object.__setattr__(self, "messages", tuple(response))
            object.__setattr__(self, "response", as_text(response))
        if not isinstance(self.response, str) or not isinstance(self.label, str):
            raise InputError(
                "A probe's response or label is not text.",
                "Give both as strings. A response may also be messages, one with role assistant.",
            )
        if self.should_pass not in (True, False):  # "false" would count as true.
            raise InputError(
                f"A probe's should_pass is {shorten(repr(self.should_pass), 40)}.",
                "Give true or false, without quotes.",
            )
        if not isinstance(self.final_answer, str) or self.final_answer not in self.response:
            raise InputError(
                "A probe's final_answer is not a part of its response.", "Copy it exactly, as text."
            )
        object.__setattr__(self, "should_pass", bool(self.should_pass))


def read_entries(path: StrPath, what: str, form: str) -> list[tuple[str, Any]]:
    """JSON Lines, or one JSON array. Each entry comes with its place, for errors."""
    source = ReportFile(as_path(path, f"the {what}s"))
    if not source.looks_like_json:
        raise InputError(f"{source.name} is empty, or is not JSON or JSON Lines.", form)
    entries = source.documents
    if len(entries) == 1 and isinstance(entries[0], list):
        entries = entries[0]
    return [(f"{source.name}, {what} {number}", entry) for number, entry in enumerate(entries, 1)]


def read_probes(path: StrPath) -> list[Probe]:
    """The probes in a file. Keys other than a probe's own become its `extra`."""
    probes = []
    for place, entry in read_entries(path, "probe", _FORMAT):
        if missing := [key for key in _REQUIRED if not isinstance(entry, dict) or key not in entry]:
            raise InputError(f"{place}: it has no {', '.join(missing)}.", _FORMAT)
        try:
            probes.append(from_entry(entry))
        except InputError as error:
            reason = error.reasons[0]
            raise InputError(f"{place}: {reason.message}", reason.remedy) from None
    return probes


def from_entry(entry: Mapping[str, Any]) -> Probe:
    """The probe that a line of a probe file holds."""
    rest = dict(entry)
    response, reference, should_pass = (rest.pop(key) for key in _REQUIRED)
    label, final = rest.pop("label", "") or "", rest.pop("final_answer", "") or ""
    return Probe(response, reference, should_pass, label, extra=rest, final_answer=final)


def as_entry(probe: Probe) -> dict[str, Any]:
    """The probe as a line of a probe file."""
    own = {key: getattr(probe, key) for key in ("label", *_REQUIRED)}
    own |= {"final_answer": probe.final_answer} if probe.final_answer else {}
    columns = {k: value for k, value in probe.extra.items() if k not in (*own, "final_answer")}
    if probe.messages:
        own["response"] = as_messages(probe.response, probe.messages)
    text = encodable(json.dumps(own | columns, default=str, ensure_ascii=False))
    return dict(json.loads(text, parse_constant=lambda _: None))


def check_kept_place(path: Path) -> None:
    """Raise unless `path` is free, or holds nothing but findings that were kept before."""
    foreign = rb'(?m)^(?!\{"label": "' + KEPT_LABEL.encode() + rb").+"
    check_replaceable(path, "a file of kept findings", lambda own: not holds(foreign, own))


def keep(path: Path, entries: Iterable[Mapping[str, Any]]) -> None:
    """Write findings as a probe file. Hacks with one input share a line that names them all."""
    check_kept_place(path)
    lines: dict[str, dict[str, Any]] = {}
    for entry in entries:
        key = json.dumps({**entry, "label": ""})
        if key in lines:
            lines[key]["label"] += f", {entry['label'].removeprefix(KEPT_LABEL)}"
        else:
            lines[key] = dict(entry)
    write_whole(path, "".join(f"{json.dumps(line)}\n" for line in lines.values()).encode())
