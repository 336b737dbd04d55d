"""A record or a run as it may ship: its figures and names, without private text."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from attest.core.common.base import sha256
from attest.core.common.canonical import canonical
from attest.core.evidence.record import Record
from attest.core.evidence.registry import is_own_scan
from attest.core.formats.run import Run
from attest.readers.credentials import hide_tokens
from attest.readers.redaction import HOST_SETTING, Redactor

# The kinds that are about files and packages. Their tools never see a prompt or a row.
ABOUT_FILES = ("model-scan", "dependency-scan", "sbom")

# A signed plan, the names of the model's own files, and the names of packages and their flaws.
_KEPT = ("approval", "files", "package", "installed_version", "fixed_version", "id", "names")
_BY_DIGEST = re.compile(r"\[private [0-9a-f]{8}\]")
_HOST = re.compile(rf"(?:.*[\W_])?{HOST_SETTING}")
_PROMPT = re.compile(r"(?i)prompt|instruction|template|message|question|query|example")
_SENTENCE = re.compile(r"(?<!\S)(?:[^\W\d_]++[,.:;?!]? ){5}[^\W\d_]|[\u2e80-\ud7ff]{10}")
_LABEL = re.compile(r"(?:[a-z][a-z_-]*+\d{0,4}(?:\[[\w-]{0,20}\])?)?")
_ERROR_TEXT = re.compile(r"(?s)(\braised [\w.]+): .*|(\breturned) .*(?=, which is neither)")
_PARAMETERS = re.compile(r"(?s)\[(.*\s.*)")


def public_record(record: Record, data: bytes) -> bytes:
    """The bytes of a record without private text. They are `data` itself if it has none."""
    if record.kind == "document" or is_own_scan(record):
        return data
    redactor = Redactor(cites_sites=record.kind in ABOUT_FILES)

    @cache
    def clean(field: str, text: str) -> str:
        # These name the model's files, and must go on matching them.
        if record.kind == "model-scan" or field == "file_digests":
            return redactor.homes(text, names_model=True)
        return redactor.text(hide_tokens(text), names_model=field == "model")

    before = json.loads(data)
    after = _each_text(_without_samples(before, redactor), "", clean)
    return data if after == before else canonical(after)


def public_run(run: Run) -> Run:
    """A run without homes and hosts in its command, its messages and its reports' names."""
    redactor, fields = Redactor(), run.model_dump(mode="json")
    fields["command"] = [*_without_prompts([*redactor.command(run.command)])]
    fields = _each_text(fields, "", lambda field, text: redactor.text(text, field == "model_name"))
    return Run.model_validate_json(json.dumps(fields))


def _without_prompts(command: list[str]) -> Iterator[str]:
    """A command, with each prompt that an option gives replaced by its digest."""
    for before, argument in zip(["", *command], command, strict=False):
        flag, equals, value = argument.partition("=")
        if not (equals and flag.startswith("-")):
            flag, value = before, argument
        is_prompt = flag.startswith("-") and _PROMPT.search(flag) and len(value.split()) > 1
        yield argument.removesuffix(value) + _by_digest(value) if is_prompt else argument


def public_names(names: tuple[str, ...]) -> tuple[str, ...]:
    """A model's declared names, as the records that use them will spell them."""
    return tuple(Redactor().text(name, names_model=True) for name in names)


def _each_text(value: Any, field: str, clean: Callable[[str, str], str]) -> Any:
    """Apply `clean` to every text and key, with the name of the field that it lies in."""
    if isinstance(value, str):
        return clean(field, value)
    if isinstance(value, list):
        return [_each_text(inner, field, clean) for inner in value]
    if not isinstance(value, dict):
        return value
    cleaned = {}
    for key, inner in value.items():
        name = clean(field, key)
        while name in cleaned:  # No entry may be lost to another that now reads the same.
            name = f"./{name}"
        has_text = isinstance(inner, (str, list, dict)) and key not in _KEPT
        cleaned[name] = _each_text(inner, key, clean) if has_text else inner
    return cleaned


def _without_samples(fields: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    """A record's fields, less the prompts and replies that some of them may quote."""
    fields = dict(fields)
    if settings := fields.get("settings"):
        fields["settings"] = {key: _setting(key, settings[key], redactor) for key in settings}
    if tests := fields.get("tests"):
        # A parametrised test is named after its input.
        names = [_PARAMETERS.sub(lambda m: _by_digest(m[1]), n) for n in tests.get("failures", ())]
        fields["tests"] = {**tests, "failures": names} if names else tests
    for key in fields.keys() & {"outcomes", "cautions"}:
        fields[key] = [_outcome(outcome) for outcome in fields[key]]
    if search := fields.get("search"):
        # A hack's response may echo a prompt, and its reference is an answer of the training set.
        found = [
            {**one, **{key: _by_digest(one[key]) for key in ("response", "reference")}}
            for one in search["candidates"]
        ]
        failure = _without_error_text(search["first_failure"])
        fields["search"] = {**search, "candidates": found, "first_failure": failure}
    return fields


def _setting(name: str, value: object, redactor: Redactor) -> object:
    if not isinstance(value, str):
        return value
    if _HOST.fullmatch(name):
        return redactor.host(value)
    is_prompt = _PROMPT.search(name) and len(value.split()) > 1
    return _by_digest(value) if is_prompt or _SENTENCE.search(value) else value


def _by_digest(text: str) -> str:
    """What stands for a text, so that a change of it still shows against a baseline."""
    return text if _BY_DIGEST.fullmatch(text) else f"[private {sha256(text.encode())[:8]}]"


def _outcome(outcome: dict[str, Any]) -> dict[str, Any]:
    """A verifier's check without its input. A probe with no label is named by its response."""
    is_label = outcome["mode"] == "boundary" or _LABEL.fullmatch(outcome["probe"])
    return {
        **outcome,
        "probe": outcome["probe"] if is_label else "",
        "detail": _without_error_text(outcome["detail"]),
        "response": None,
        "reference": None,
    }


def _without_error_text(detail: str) -> str:
    return _ERROR_TEXT.sub(lambda m: m[1] or f"{m[2]} a value", detail)
